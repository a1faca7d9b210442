#!/usr/bin/env python3
"""Time benches/linalg.rs beside SciPy, and its Gaussian process beside JAX, on one core.

usage: benches/linalg_against_scipy.py      (it needs SciPy and JAX)

The two sides take turns, and each keeps its least time. Their results must agree.
"""

import json
import os
import subprocess
import time
from collections.abc import Callable
from typing import Any

from against_jax import build

SIZE = 1000
REPEATS = 5
ROUNDS = 3


def peers() -> dict[str, Callable[[], Any]]:
    # These choose their numbers of threads as they are imported.
    import jax
    import jax.numpy as jnp
    import jax.scipy.linalg
    import numpy as np
    import scipy.linalg

    jax.config.update("jax_enable_x64", True)
    a, b = (np.sin(np.arange(1.0, n + 1) ** 2) for n in (SIZE * SIZE, SIZE))
    a = a.reshape(SIZE, SIZE)
    definite = a @ a.T + np.eye(SIZE)
    x = np.arange(SIZE) * (10 / SIZE)

    def gaussian_process(logarithms: Any, x: Any, y: Any) -> Any:
        length, signal, noise = jnp.exp(logarithms)
        kernel = signal**2 * jnp.exp(-0.5 * ((x[:, None] - x) / length) ** 2)
        lower = jnp.linalg.cholesky(kernel + noise**2 * jnp.eye(SIZE))
        fit = y @ jax.scipy.linalg.cho_solve((lower, True), y)
        return 0.5 * fit + jnp.log(jnp.diag(lower)).sum()

    likelihood = jax.jit(jax.value_and_grad(gaussian_process))
    arguments = [jnp.asarray(v) for v in ([0.0, 0.0, -2.0], x, np.sin(x) + 0.1 * b)]
    return {
        "solve": lambda: scipy.linalg.solve(a, b),
        "cholesky": lambda: scipy.linalg.cholesky(definite, lower=True),
        "inverse": lambda: scipy.linalg.inv(a),
        "qr": lambda: scipy.linalg.qr(a, mode="economic")[1],
        "eigh": lambda: scipy.linalg.eigh(definite, driver="evd")[0],
        "svd": lambda: scipy.linalg.svd(a, full_matrices=False)[1],
        "gaussian_process": lambda: np.asarray(likelihood(*arguments)[1]),
    }


def seconds(run: Callable[[], Any]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def main() -> None:
    executable = build("bench", "linalg")
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ |= {"COVECTOR_DEVICE": "cpu", "COVECTOR_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    print("| work | covector, ms | peer, ms | speed over the peer |\n|---|--:|--:|--:|")
    for name, run in peers().items():
        check = float(abs(run()).sum())
        ours: list[float] = []
        theirs: list[float] = []
        for _ in range(ROUNDS):
            result = json.loads(subprocess.check_output([executable, name]))
            if abs(result["check"] / check - 1) > 1e-8:
                raise SystemExit(f"{name}: covector gives {result['check']}, and the peer {check}")
            ours.append(result["seconds"])
            theirs.extend(seconds(run) for _ in range(REPEATS))
        own, other = 1e3 * min(ours), 1e3 * min(theirs)
        print(f"| `{name}` | {own:.1f} | {other:.1f} | {other / own:.2f} |")


if __name__ == "__main__":
    main()
