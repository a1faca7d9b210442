#!/usr/bin/env python3
"""Run the workloads in covector and in JAX, check that they agree, and compare their times.

Run it with a Python that has JAX. With another, the results are checked against stored ones.
"""

import argparse
import importlib.util
import json
import os
import statistics
import subprocess
import sys
import time
from operator import itemgetter
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE / "peer"))

from compare import ARRAY_WORKLOADS, TOLERANCE, Record, problems  # noqa: E402

NEPTUNE_ROUNDS = 3


def output(*command: object, **environment: str) -> str:
    words = [str(word) for word in command]
    return subprocess.check_output(words, env=os.environ | environment, text=True)


def records(text: str) -> list[Record]:
    return [json.loads(line) for line in text.splitlines() if line.startswith("{")]


def build(kind: str, name: str) -> str:
    manifest = HERE.parent / "Cargo.toml"
    options = ["--profile=bench", f"--{kind}={name}", "--message-format=json"]
    messages = records(output("cargo", "build", "--manifest-path", manifest, *options))
    return str([own["executable"] for own in messages if own.get("executable")][-1])


def has_jax(device: str) -> bool:
    probe = [sys.executable, "-c", f"import jax; jax.devices({device!r})"]
    found = importlib.util.find_spec("jax") is not None
    return found and subprocess.run(probe, capture_output=True).returncode == 0


def measure(name: str, options: argparse.Namespace, with_jax: bool) -> tuple[Record, Record | None]:
    """Our record of one workload, and that of JAX's fastest spelling straight afterwards."""
    size = [f"--scale={options.scale}", f"--seed={options.seed}", name]
    # A fold is sequential, so neither side takes it to a GPU.
    on_gpu = options.device == "gpu" and name != "fold"
    flags = ["--json", "--bandwidth"] if on_gpu else ["--json"]
    device = "vulkan" if on_gpu else "cpu"
    ours = records(output(options.executable, *flags, *size, COVECTOR_DEVICE=device))
    if with_jax:
        script = HERE / "peer/peer_jax.py"
        peer = records(output(sys.executable, script, f"--device={options.device}", *size))
    else:
        stored = records((HERE / "peer/expected.jsonl").read_text(encoding="utf-8"))
        peer = [record for record in stored if record["workload"] == name]
    if found := problems(ours, peer):
        sys.exit(f"{name}: " + "; ".join(found))
    return ours[0], min(peer, key=itemgetter("median_ms")) if with_jax else None


def quickest(
    name: str, options: argparse.Namespace, with_jax: bool
) -> tuple[Record, Record | None]:
    """Each side's best round, which is the one that other load disturbed least."""
    ours, peer = zip(
        *(measure(name, options, with_jax) for _ in range(options.rounds)), strict=True
    )
    return min(ours, key=itemgetter("median_ms")), min(
        peer, key=itemgetter("median_ms")
    ) if with_jax else None


def speedups(ours: Record, peer: Record) -> list[float]:
    return [peer[key] / ours[key] for key in ("median_ms", "first_ms")]


def cells(ours: Record, peer: Record | None) -> dict[str, str]:
    row = {"workload": f"`{ours['workload']}`", "covector, ms": f"{ours['median_ms']:.3g}"}
    if peer:
        later, first = speedups(ours, peer)
        row["JAX, ms"] = f"{peer['median_ms']:.3g}"
        row |= {"speed-up": f"{later:.2f}", "on the first call": f"{first:.1f}"}
    row["gradient / value"] = f"{ours['median_ms'] / ours['primal_ms']:.1f}"
    if bandwidth := ours["copy_gb_per_s"]:
        rate = ours["bytes_moved"] / ours["median_ms"] / 1e6
        row["share of copy bandwidth"] = f"{rate / bandwidth:.0%} of {bandwidth:.0f} GB/s"
    return row


def print_table(rows: list[dict[str, str]]) -> None:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    print("| " + " | ".join(columns) + " |\n|---|" + "--:|" * (len(columns) - 1))
    for row in rows:
        print("| " + " | ".join(row.get(column, "") for column in columns) + " |")


def shooting(options: argparse.Namespace, in_order: Record, peer: Record | None) -> str:
    """The folds in parallel, beside the records of `fold` in order."""
    flags = ["--json", "--shooting", f"--scale={options.scale}", f"--seed={options.seed}"]
    device = "vulkan" if options.device == "gpu" else "cpu"
    rounds = [
        records(output(options.executable, *flags, COVECTOR_DEVICE=device))
        for _ in range(options.rounds)
    ]
    fold, chaos, parallel_chaos = (
        min(variant, key=itemgetter("median_ms")) for variant in zip(*rounds, strict=True)
    )
    if found := problems([fold], [peer or in_order]):
        sys.exit("fold in parallel: " + "; ".join(found))
    if parallel_chaos["value"] != chaos["value"]:
        sys.exit("a chaotic fold in parallel differs from the same in order")
    over_jax = f", and {speedups(fold, peer)[0]:.2f} over JAX" if peer else ""
    of_chaos = speedups(parallel_chaos, chaos)[0]
    return (
        f"`fold` in parallel: {fold['median_ms']:.3g} ms, "
        f"a speed-up of {speedups(fold, in_order)[0]:.2f} over the same in order{over_jax}.\n"
        f"A chaotic fold in parallel: {of_chaos:.2f} of its speed in order."
    )


def neptune() -> str:
    """Whole processes, in turns."""
    table, epoch = HERE.parent / "examples/neptune/positions_1800_1846.csv", 1846.73
    commands: list[list[object]] = [
        [build("example", "neptune"), table, f"--epoch={epoch}", "--json"],
        [sys.executable, HERE / "peer/neptune.py", table, epoch],
    ]
    times: list[list[float]] = [[], []]
    for _ in range(NEPTUNE_ROUNDS):
        for command, own in zip(commands, times, strict=True):
            start = time.perf_counter()
            report = records(output(*command, COVECTOR_DEVICE="cpu"))[0]
            # JAX's script says how long it took without its start-up.
            own.append(report.get("seconds", time.perf_counter() - start))
    ours, peer = map(statistics.median, times)
    return f"Neptune: {ours:.2f} s, and {peer:.2f} s in JAX, a speed-up of {peer / ours:.1f}."


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all eleven")
    parser.add_argument("--threads", choices=["1", "all"], default="all")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--scale", type=int, default=1, metavar="K")
    parser.add_argument("--seed", type=int, default=0, metavar="S")
    parser.add_argument("--rounds", type=int, choices=range(1, 100), default=1, metavar="N")
    parser.add_argument("--neptune", action="store_true", help="time that example too")
    parser.add_argument("--executable", help="the benchmark, if it is built already")
    options = parser.parse_intermixed_args()
    if unknown := [name for name in options.names if name not in TOLERANCE]:
        parser.error(f"unknown workload {unknown[0]}; choose from {', '.join(TOLERANCE)}")
    return options


def main() -> None:
    options = parse_options()
    with_jax = has_jax(options.device)
    if not with_jax and (options.neptune or (options.scale, options.seed) != (1, 0)):
        sys.exit(f"--scale, --seed and --neptune need JAX, with a {options.device} device")
    options.executable = options.executable or build("bench", "workloads")
    if options.neptune:
        build("example", "neptune")
    if options.threads == "1":
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

    results = {name: quickest(name, options, with_jax) for name in options.names or TOLERANCE}
    rows = [cells(*pair) for pair in results.values()]
    pairs = [results.get(name, ({}, None)) for name in ARRAY_WORKLOADS]
    ratios = [speedups(ours, peer) for ours, peer in pairs if peer]
    if len(ratios) == len(ARRAY_WORKLOADS):
        later, first = map(statistics.geometric_mean, zip(*ratios, strict=True))
        mean = {"speed-up": f"{later:.2f}", "on the first call": f"{first:.1f}"}
        rows.insert(len(ratios), {"workload": "geometric mean of these nine"} | mean)
    print_table(rows)
    devices = ", ".join(sorted({ours["name_of_device"] for ours, _ in results.values()}))
    source = "JAX's" if with_jax else "the stored ones, since JAX is absent"
    print(f"\nOn {devices}; cores: {len(os.sched_getaffinity(0))}. Results agree with {source}.")
    if "fold" in results:
        print(shooting(options, *results["fold"]))
    if options.neptune:
        print(neptune())


if __name__ == "__main__":
    main()
