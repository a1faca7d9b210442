"""Check that two benchmark runs computed the same numbers, then compare their times.

Exits 1, naming the workload, if a result disagrees or is missing. See README.md.
"""

import argparse
import json
import math
import statistics
import sys
from pathlib import Path
from typing import Any

Record = dict[str, Any]

# Relative tolerances of (the value, the checksum).
F64 = (1e-9, 1e-9)
TOLERANCE = {
    "fold": F64,
    "cumprod": F64,
    "recurrence": F64,
    "segmented": F64,
    "nbody": F64,
    "pendulum": F64,
    "heat": F64,
    "elementwise": (1e-3, 2e-5),
    "mlp": (1e-4, 1e-4),
    "tree": (1e-4, 2e-5),
    "tiny": F64,
}
ARRAY_WORKLOADS = [name for name in TOLERANCE if name not in ("tree", "tiny")]


def close(got: object, want: float, allowed: float) -> bool:
    """False for anything that is not a finite number, such as NaN or null."""
    if not isinstance(got, int | float):
        return False
    return math.isfinite(allowed) and abs(got - want) <= allowed


def disagreement(got: Record, want: Record) -> str | None:
    """Describe the first difference beyond tolerance, if there is one."""
    value_tol, checksum_tol = TOLERANCE[want["workload"]]
    try:
        if not close(got["value"], want["value"], value_tol * abs(want["value"])):
            return f"value is {got['value']}, expected {want['value']}"
        pairs = zip(got["checksum"], want["checksum"], strict=True)
        for j, ((dot, norm), (want_dot, want_norm)) in enumerate(pairs):
            allowed = checksum_tol * want_norm
            if not (close(dot, want_dot, allowed) and close(norm, want_norm, allowed)):
                return f"checksum {j} is {[dot, norm]}, expected {[want_dot, want_norm]}"
    except (KeyError, TypeError, ValueError):
        return "needs a numeric value and one [dot, norm] pair per gradient"
    return None


def load(path: Path) -> dict[str, list[Record]]:
    """Group a file's records by workload, skipping lines that are not JSON objects."""
    try:
        lines = path.read_text(encoding="utf-8").splitlines()
    except (OSError, UnicodeDecodeError) as error:
        sys.exit(f"cannot read {path}: {error}")
    records: dict[str, list[Record]] = {}
    for number, line in enumerate(lines, start=1):
        if not line.lstrip().startswith("{"):
            continue
        try:
            record = json.loads(line)
            records.setdefault(record["workload"], []).append(record)
        except (KeyError, TypeError, ValueError) as error:
            sys.exit(f"{path}:{number}: bad record ({error!r}): {line[:80]}")
    return records


def problems(ours: list[Record], peer: list[Record]) -> list[str]:
    """What is wrong with one workload. The first peer record is the reference."""
    sides = {"ours": ours, "peer": peer}
    if missing := [side for side, records in sides.items() if not records]:
        return [f"missing from {' and '.join(missing)}"]
    found = []
    for side, records in sides.items():
        for record in records:
            label = f"{side} ({record.get('variant', 'no variant')})"
            if difference := disagreement(record, peer[0]):
                found.append(f"{label}: {difference}")
            times = [record.get("median_ms"), record.get("first_ms")]
            valid = all(isinstance(t, int | float) and 0 < t < math.inf for t in times)
            if not valid and times != [None, None]:
                found.append(f"{label}: times must be positive: {times}")
    return found


def fastest(records: list[Record]) -> Record | None:
    timed = [record for record in records if record.get("median_ms")]
    return min(timed, key=lambda record: record["median_ms"], default=None)


def describe(record: Record) -> str:
    return ", ".join(str(record.get(key, "?")) for key in ("variant", "device", "threads"))


def print_table(rows: dict[str, tuple[Record, Record]]) -> None:
    print(
        "| workload | ours ms | peer ms | ours/peer | first call ours/peer "
        "| ours (variant, device, threads) | peer (variant, device, threads) |"
    )
    print("|---|--:|--:|--:|--:|---|---|")
    ratios = {}
    for name, (ours, peer) in rows.items():
        ratios[name] = [ours[key] / peer[key] for key in ("median_ms", "first_ms")]
        print(
            f"| {name} | {ours['median_ms']:.4g} | {peer['median_ms']:.4g} "
            f"| {ratios[name][0]:.3g} | {ratios[name][1]:.3g} "
            f"| {describe(ours)} | {describe(peer)} |"
        )
    if all(name in ratios for name in ARRAY_WORKLOADS):
        columns = zip(*(ratios[name] for name in ARRAY_WORKLOADS), strict=True)
        median, first = map(statistics.geometric_mean, columns)
        print(f"| geometric mean of nine | | | {median:.3g} | {first:.3g} | | |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ours", type=Path)
    parser.add_argument("peer", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all eleven")
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in TOLERANCE]:
        parser.error(f"unknown workload {unknown[0]}; choose from {', '.join(TOLERANCE)}")
    names = args.names or list(TOLERANCE)

    ours, peer = load(args.ours), load(args.peer)
    failures = [
        f"{name}: {problem}"
        for name in names
        for problem in problems(ours.get(name, []), peer.get(name, []))
    ]
    if failures:
        sys.exit("\n".join(failures))

    rows = {}
    for name in names:
        if (a := fastest(ours[name])) and (b := fastest(peer[name])):
            rows[name] = (a, b)
    if rows:
        print_table(rows)
        print()
    print(f"Results agree: {len(names)} of {len(TOLERANCE)} workloads checked.")


if __name__ == "__main__":
    main()
