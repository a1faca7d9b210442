#!/usr/bin/env python3
"""Time benches/fits.rs beside SciPy and Optimistix, and the pose_graph example beside GTSAM.

usage: benches/fits_against_peers.py [GRAPH.g2o ...]      (it needs SciPy, Optimistix and GTSAM)

The two sides take turns on one core, and each keeps its least time. A peer runs with each of
several methods, of which the fastest counts. Their results must agree.
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from against_jax import build
from linalg_against_scipy import seconds

ROUNDS = 3
Peer = Callable[[], list[float]]


def wave(length: int) -> Any:
    import numpy as np

    return np.sin(np.arange(1.0, length + 1) ** 2)


def peaks() -> list[Peer]:
    import numpy as np
    import scipy.linalg
    import scipy.optimize

    count = 133
    x = np.linspace(-1, count, 2000)[:, None]

    def model(p: Any) -> Any:
        heights, centres, widths = p[:-1].reshape(3, count)
        return (heights / (1 + ((x - centres) / widths) ** 2)).sum(1) + p[-1]

    def jacobian(p: Any) -> Any:
        heights, centres, widths = p[:-1].reshape(3, count)
        z = (x - centres) / widths
        shape = 1 / (1 + z * z)
        by_centre = 2 * heights / widths * z * shape * shape
        return np.hstack([shape, by_centre, by_centre * z, np.ones_like(x)])

    start = np.concatenate([np.ones(count), np.arange(count), np.full(count, 0.25), [0]])
    truth = start + np.append(np.repeat([0.3, 0.1, 0.05], count) * wave(3 * count), 0.1)
    seen = model(truth) + 0.01 * wave(2000)

    def fit(method: str) -> list[float]:
        best = scipy.optimize.least_squares(
            lambda p: model(p) - seen, start, jacobian, method=method
        )
        variance = 2 * best.cost / (len(seen) - len(start))
        covariance = variance * scipy.linalg.inv(best.jac.T @ best.jac)
        return [best.x[:count].sum(), np.sqrt(np.diag(covariance))[count : 2 * count].sum()]

    return [partial(fit, method) for method in ("trf", "lm")]


def curves() -> list[Peer]:
    import jax
    import jax.numpy as jnp
    import lineax
    import optimistix

    jax.config.update("jax_enable_x64", True)
    count, times = 10_000, jnp.linspace(0, 5, 100)

    def model(p: Any) -> Any:
        return p[0] * jnp.exp(-p[1] * times) + p[2]

    truth = jnp.array([2.0, 1.0, 0.0]) + 0.5 * wave(3 * count).reshape(3, count).T
    seen = jax.vmap(model)(truth) + 0.05 * wave(100 * count).reshape(count, 100)

    def peer(linear_solver: Any) -> Peer:
        solver = optimistix.LevenbergMarquardt(1e-8, 1e-8, linear_solver=linear_solver)

        def fit(seen: Any) -> Any:
            start = jnp.array([1.0, 1.0, 0.0])
            return optimistix.least_squares(
                lambda p, _: model(p) - seen, solver, start, throw=False
            ).value

        fit_all = jax.jit(jax.vmap(fit))
        return lambda: [float(total) for total in fit_all(seen).sum(0)[:2]]

    return [peer(lineax.QR()), peer(lineax.Normal(lineax.Cholesky()))]


def graph(path: str) -> list[Peer]:
    import gtsam

    is_spatial = "SE3" in Path(path).read_text(encoding="utf-8")
    factors, start = gtsam.readG2o(path, is_spatial)
    first = min(start.keys())
    noise = gtsam.noiseModel.Isotropic.Sigma(6 if is_spatial else 3, 1e-3)
    if is_spatial:
        factors.add(gtsam.PriorFactorPose3(first, start.atPose3(first), noise))
    else:
        factors.add(gtsam.PriorFactorPose2(first, start.atPose2(first), noise))
    return [lambda: [factors.error(gtsam.LevenbergMarquardtOptimizer(factors, start).optimize())]]


def compare(name: str, command: list[str], peers: list[Peer], tolerance: float) -> None:
    checks = [peer() for peer in peers]
    ours: list[float] = []
    theirs: list[float] = []
    for _ in range(ROUNDS):
        result = json.loads(subprocess.check_output(command))
        found = result["check"] if "check" in result else [result["cost"]]
        for check in checks:
            if any(abs(a / b - 1) > tolerance for a, b in zip(found, check, strict=True)):
                raise SystemExit(f"{name}: covector gives {found}, and the peer {check}")
        ours.append(result["seconds"])
        theirs.extend(seconds(peer) for peer in peers)
    own, other = 1e3 * min(ours), 1e3 * min(theirs)
    print(f"| {name} | {own:.0f} | {other:.0f} | {other / own:.2f} |", flush=True)


def bundle(executable: str, sizes: str) -> None:
    with subprocess.Popen([executable, f"bundle={sizes}"], stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        result = json.loads(process.stdout.read())
        peak = os.wait4(process.pid, 0)[2].ru_maxrss * 1024 / 1e9
    steps = result["check"]["iterations"]
    print(f"| {sizes} | {steps} | {result['seconds']:.1f} | {peak:.2f} |", flush=True)


def main() -> None:
    fits, example = build("bench", "fits"), build("example", "pose_graph")
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ |= {"COVECTOR_DEVICE": "cpu", "COVECTOR_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    print("| points, views of each | iterations | seconds | peak memory, GB |\n|---|--:|--:|--:|")
    for sizes in ("25000,4", "50000,4", "100000,4", "100000,20"):
        bundle(fits, sizes)
    print("\n| work | covector, ms | peer, ms | speed over the peer |\n|---|--:|--:|--:|")
    compare("peaks", [fits, "peaks"], peaks(), 1e-5)
    compare("curves", [fits, "curves"], curves(), 1e-6)
    for path in sys.argv[1:]:
        compare(Path(path).stem, [example, path, "--json"], graph(path), 2e-3)


if __name__ == "__main__":
    main()
