#!/usr/bin/env python3
"""Time `mri sense` beside `bart pics`, as whole processes, on the same 256x256 files of 8 coils.

usage: benches/mri_sense.py

`pics` runs as many iterations as it is told to, so it is given the fewest that come within 1e-4 of
its converged result, and the fewest that come as close as `mri` does. The commands take turns.
"""

import json
import os
import shlex
import statistics
import subprocess
import tempfile
import time
from bisect import bisect_left
from pathlib import Path

ROUNDS = 11
MOST_ITERATIONS = 200
# The SENSE case of tests/bart/make_cases.sh, at another size.
RECIPE = """\
phantom -x 256 image
phantom -x 256 -S 8 raw_sens
scale 1e-5 raw_sens sens
fmac image sens coil_images
fft -u 3 coil_images clean
noise -s 2 -n 0.001 clean noisy
upat -Y 256 -Z 1 -y 2 -z 1 -c 4 pattern
fmac noisy pattern kspace"""


def run(command: str, **environment: str) -> str:
    return subprocess.check_output(shlex.split(command), env=os.environ | environment, text=True)


def build() -> str:
    os.chdir(Path(__file__).resolve().parent.parent)
    messages = run("cargo build --profile bench --example mri --message-format json")
    paths = [json.loads(line).get("executable") for line in messages.splitlines()]
    return str(next(filter(None, reversed(paths))))


def pics(iterations: int, out: str = "out") -> str:
    return f"bart pics -d 0 -w 1 -l2 -r 0.01 -i {iterations} kspace sens {out}"


def error(command: str) -> float:
    """The NRMSE of its result against BART's converged one."""
    run(command)
    return float(run("bart nrmse converged out").split()[-1])


def fewest_iterations(goal: float) -> int:
    return bisect_left(range(MOST_ITERATIONS), True, 1, key=lambda n: error(pics(n)) <= goal)


def compare(mri: str) -> None:
    for line in RECIPE.splitlines():
        run(f"bart {line}")
    run(pics(MOST_ITERATIONS, "converged"))

    ours = f"{shlex.quote(mri)} sense kspace sens out"
    cases: dict[str, tuple[str, dict[str, str]]] = {"mri sense": (ours, {})}
    for count in (fewest_iterations(1e-4), fewest_iterations(error(ours))):
        for threads in sorted({1, os.cpu_count() or 1}):
            name = f"bart pics -i {count}, threads: {threads}"
            cases[name] = (pics(count), {"OMP_NUM_THREADS": str(threads)})

    times: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(ROUNDS):
        for name, (command, environment) in cases.items():
            start = time.perf_counter()
            run(command, **environment)
            times[name].append(time.perf_counter() - start)

    print(f"{'':32}{'median, s':>10}{'least, s':>10}{'NRMSE':>10}")
    for name, (command, _) in cases.items():
        median, least = statistics.median(times[name]), min(times[name])
        print(f"{name:32}{median:10.3f}{least:10.3f}{error(command):10.1e}")


if __name__ == "__main__":
    executable = build()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        compare(executable)
