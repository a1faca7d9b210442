"""Work against precision for covector's ODE solvers, Diffrax and diffsol, on one core.

    python benches/odes_against_peers.py [--only NAME ...] [--plot FILE.png]
    python benches/odes_against_peers.py --write-expected    # the answers for the tests

It needs jax, diffrax, scipy and matplotlib, and builds the two Rust programs itself. Errors are
measured against SciPy's solution of the sensitivity equations. Each solver runs at several
tolerances, and times are compared at equal error, by interpolating between those.
"""

import argparse
import json
import os
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.sparse
from scipy.integrate import solve_ivp

jax.config.update("jax_enable_x64", True)

ROOT = Path(__file__).resolve().parents[1]
EXPECTED = ROOT / "tests/data/odes/expected.json"
TOLERANCES = [1e-4, 1e-6, 1e-8]
POINTS = 500
ORBITS = 10_000
# Once a gradient has taken Diffrax this many seconds, it gets no tighter tolerance.
PATIENCE = 60

# For each solver and each of "value" and "gradient": pairs of an error and a time in seconds.
Curves = dict[tuple[str, str], list[tuple[float, float]]]


def robertson(y: Any, k: Any) -> Any:
    r1, r2, r3 = k[0] * y[0], k[1] * y[1] ** 2, k[2] * y[1] * y[2]
    return jnp.stack([r3 - r1, r1 - r2 - r3, r2])


def hires(y: Any, k: Any) -> Any:
    binding = k[3] * y[5] * y[7]
    return jnp.stack(
        [
            k[1] * y[1] - k[0] * y[0] + k[2] * y[2] + 0.0007,
            k[0] * y[0] - 8.75 * y[1],
            k[1] * y[3] - 10.03 * y[2] + 0.035 * y[4],
            k[2] * y[1] + k[0] * y[2] - 1.12 * y[3],
            k[1] * (y[5] + y[6]) - 1.745 * y[4],
            0.69 * (y[3] + y[6]) - binding + k[0] * y[4] - k[1] * y[5],
            binding - 1.81 * y[6],
            1.81 * y[6] - binding,
        ]
    )


def oregonator(y: Any, k: Any) -> Any:
    (a, b, c), (s, q, w) = y, k
    return jnp.stack([s * (b + a * (1 - q * a - b)), (c - (1 + a) * b) / s, w * (a - c)])


def van_der_pol(y: Any, k: Any) -> Any:
    return jnp.stack([y[1], k[0] * (1 - y[0] ** 2) * y[1] - y[0]])


def brusselator(y: Any, k: Any) -> Any:
    def diffusion(z: Any, edge: float) -> Any:
        padded = jnp.pad(z, 1, constant_values=edge)
        return k[2] * (POINTS + 1) ** 2 * (padded[:-2] - 2 * z + padded[2:])

    u, v = y[:POINTS], y[POINTS:]
    reaction = u * u * v - k[1] * u
    return jnp.concatenate([k[0] + reaction - u + diffusion(u, 1), diffusion(v, 3) - reaction])


def kepler(y: Any, k: Any) -> Any:
    squared = y[0] ** 2 + y[1] ** 2
    pull = -k[0] / (jnp.sqrt(squared) * squared)
    return jnp.stack([y[2], y[3], pull * y[0], pull * y[1]])


@dataclass
class Problem:
    rate: Callable[[Any, Any], Any]
    parameters: list[float]
    # An ensemble has a row for each member, and is not stiff.
    start: Any
    end: float
    # The absolute tolerance, over the relative one.
    scale: float

    @property
    def is_ensemble(self) -> bool:
        return bool(np.ndim(self.start) == 2)


def problems() -> dict[str, Problem]:
    places = np.arange(1, POINTS + 1) / (POINTS + 1)
    waves = np.concatenate([1 + np.sin(2 * np.pi * places), np.full(POINTS, 3.0)])
    e = np.linspace(0, 0.8, ORBITS)
    pericentres = np.stack([1 - e, 0 * e, 0 * e, np.sqrt((1 + e) / (1 - e))], axis=1)
    plant = np.array([1.0, 0, 0, 0, 0, 0, 0, 0.0057])
    return {
        "robertson": Problem(robertson, [0.04, 3e7, 1e4], np.array([1.0, 0, 0]), 4e5, 1e-6),
        "hires": Problem(hires, [1.71, 0.43, 8.32, 280], plant, 321.8122, 1e-4),
        "oregonator": Problem(oregonator, [77.27, 8.375e-6, 0.161], np.array([1.0, 2, 3]), 360, 1),
        "van_der_pol": Problem(van_der_pol, [1000], np.array([2.0, 0]), 2000, 1e-3),
        "brusselator": Problem(brusselator, [1, 3, 0.02], waves, 10, 1),
        "orbits": Problem(kepler, [1], pericentres, 10, 1),
    }


def reference(problem: Problem) -> dict[str, Any]:
    """The last state, and a row of its derivatives by the logarithm of each parameter."""
    k, shape = jnp.array(problem.parameters, dtype=float), np.shape(problem.start)
    n, count = np.size(problem.start), len(k)
    rate = jax.vmap(problem.rate, (0, None)) if problem.is_ensemble else problem.rate

    def with_slopes(z: Any) -> Any:
        rows = z.reshape(count + 1, *shape)
        along = jax.vmap(lambda s, dk: jax.jvp(rate, (rows[0], k), (s, dk))[1])
        return jnp.append(rate(rows[0], k), along(rows[1:], jnp.diag(k)))

    extended = jax.jit(with_slopes)
    options: dict[str, Any] = {"method": "DOP853", "rtol": 1e-13, "atol": 1e-14}
    if not problem.is_ensemble:
        # Newton's method needs only the diagonal blocks of the Jacobian.
        block = jax.jit(jax.jacfwd(problem.rate))
        whole = jax.jit(jax.jacfwd(extended))

        def jacobian(_: float, z: Any) -> Any:
            if n < 100:
                return np.asarray(whole(z))
            sparse = scipy.sparse.csc_matrix(np.asarray(block(z[:n], k)))
            return scipy.sparse.block_diag([sparse] * (count + 1), format="csc")

        rtol = 1e-13 if n < 100 else 1e-11
        options = {"method": "Radau", "rtol": rtol, "atol": rtol * problem.scale, "jac": jacobian}
    first = np.append(problem.start, np.zeros(n * count))
    solution = solve_ivp(
        lambda _, z: np.asarray(extended(z)),
        (0, problem.end),
        first,
        t_eval=[problem.end],
        **options,
    )
    assert solution.success, solution.message
    rows = solution.y[:, -1].reshape(count + 1, n)
    return {"end": rows[0].tolist(), "slopes": rows[1:].tolist()}


def weights(count: int) -> Any:
    return np.cos(np.arange(1, count + 1))


def timed(f: Callable[[], Any]) -> tuple[Any, float]:
    """The result, and the least time of at least three calls, or of one that is slow."""
    begun = time.perf_counter()
    seconds: list[float] = []
    while len(seconds) < 3 or time.perf_counter() - begun < 0.3:
        start = time.perf_counter()
        result = jax.block_until_ready(f())
        seconds.append(time.perf_counter() - start)
        if seconds[-1] > 5:
            break
    return result, min(seconds)


def run_diffrax(problem: Problem, tolerances: list[float]) -> list[dict[str, Any]]:
    import diffrax

    def end(logarithms: Any, relative: float) -> Any:
        def solve(start: Any) -> Any:
            solution = diffrax.diffeqsolve(
                diffrax.ODETerm(lambda _, y, k: problem.rate(y, k)),
                diffrax.Tsit5() if problem.is_ensemble else diffrax.Kvaerno5(),
                0.0,
                float(problem.end),
                None,
                start,
                jnp.exp(logarithms) * jnp.array(problem.parameters),
                stepsize_controller=diffrax.PIDController(relative, relative * problem.scale),
                max_steps=4096 if np.size(problem.start) >= 100 else 100_000,
                throw=False,
            )
            return solution.ys[0]

        return (jax.vmap(solve) if problem.is_ensemble else solve)(problem.start).ravel()

    def run(relative: float) -> dict[str, Any]:
        point, by = jnp.zeros(len(problem.parameters)), weights(np.size(problem.start))
        value = jax.jit(lambda x: end(x, relative)).lower(point).compile()
        both = jax.value_and_grad(lambda x: end(x, relative) @ by)
        with_gradient = jax.jit(both).lower(point).compile()
        last, value_seconds = timed(lambda: value(point))
        line = {"end": last, "value_seconds": value_seconds}
        try:
            (_, line["gradient"]), line["gradient_seconds"] = timed(lambda: with_gradient(point))
        except (RuntimeError, ValueError):
            # Its implicit derivative raises an error if a trial step has met a NaN.
            print(f"Diffrax has no gradient at the tolerance {relative}", flush=True)
        return line

    lines: list[dict[str, Any]] = []
    for relative in sorted(tolerances, reverse=True):
        lines.append(run(relative))
        if lines[-1].get("gradient_seconds", 0) > PATIENCE:
            break
    return lines


def built(*command: str) -> str:
    """Runs a cargo command, and returns the path of the last program that it has built."""
    options = ["--message-format=json"]
    output = subprocess.check_output(["cargo", *command, *options], cwd=ROOT, text=True)
    paths = [json.loads(line).get("executable") for line in output.splitlines()]
    return str([path for path in paths if path][-1])


def run_program(program: str, name: str, tolerances: list[float]) -> list[dict[str, Any]]:
    environment = {**os.environ, "COVECTOR_DEVICE": "cpu", "COVECTOR_THREADS": "1"}
    command = [program, name, *map(str, tolerances)]
    output = subprocess.check_output(command, env=environment, text=True)
    return [json.loads(line) for line in output.splitlines()]


def curves_of(runs: dict[str, list[dict[str, Any]]], exact: dict[str, Any]) -> Curves:
    """An error is the greatest in any number, over the greatest number. Failures are left out."""
    gradient = np.array(exact["slopes"]) @ weights(len(exact["end"]))
    curves: Curves = {}
    for solver, lines in runs.items():
        for line in lines:
            for kind, key, truth in [
                ("value", "end", exact["end"]),
                ("gradient", "gradient", gradient),
            ]:
                if key in line:
                    error = (
                        np.abs(np.array(line[key], dtype=float) - truth).max() / np.abs(truth).max()
                    )
                    if np.isfinite(error):
                        point = (max(float(error), 1e-16), line[f"{kind}_seconds"])
                        curves.setdefault((solver, kind), []).append(point)
    return curves


def speedup(ours: list[tuple[float, float]], theirs: list[tuple[float, float]]) -> float:
    """Their time over ours, as a geometric mean over their errors.

    Each is compared with our time for no greater error. Errors that we never reach are left out.
    """
    if not ours:
        return float("nan")
    errors, seconds = np.log(sorted(ours)).T
    seconds = np.minimum.accumulate(seconds)
    reached = [(np.log(e), np.log(t)) for e, t in theirs if np.log(e) >= errors[0]]
    ratios = [t - np.interp(e, errors, seconds) for e, t in reached]
    return float(np.exp(np.mean(ratios))) if ratios else float("nan")


def plot(results: dict[str, Curves], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 7), layout="constrained")
    colours = {"covector": "C0", "Diffrax": "C1", "diffsol": "C2"}
    for position, (name, curves) in enumerate(results.items(), start=1):
        axes = figure.add_subplot(2, 3, position, title=name, xlabel="error", ylabel="seconds")
        for (solver, kind), points in curves.items():
            style = "o-" if kind == "gradient" else "o--"
            axes.loglog(
                *np.array(points).T, style, color=colours[solver], label=f"{solver}, {kind}"
            )
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(labels))
    figure.savefig(path, dpi=100)


def main() -> None:
    every = problems()
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--only", nargs="+", choices=list(every), default=list(every))
    parser.add_argument("--tolerances", nargs="+", type=float, default=TOLERANCES)
    parser.add_argument("--plot", help="the file for a diagram of work against precision")
    parser.add_argument("--covector", help="a built benches/odes, in place of `cargo bench`")
    parser.add_argument(
        "--diffsol", help="a built benches/odes/diffsol, in place of a release build"
    )
    parser.add_argument("--write-expected", action="store_true")
    arguments = parser.parse_args()
    if arguments.write_expected:
        stiff = {name: reference(each) for name, each in every.items() if not each.is_ensemble}
        EXPECTED.write_text(json.dumps(stiff) + "\n")
        return

    ours = arguments.covector or built("bench", "--no-run", "--bench", "odes")
    manifest = "--manifest-path=benches/odes/diffsol/Cargo.toml"
    diffsol = arguments.diffsol or built("build", "--release", manifest)
    # JAX has started no threads yet. They and the Rust programs inherit this core.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

    # Our errors must span theirs, to be interpolated.
    loosest, tightest = max(arguments.tolerances), min(arguments.tolerances)
    looser = [tolerance for tolerance in [100 * loosest, 10 * loosest] if tolerance < 0.5]
    wider = [*looser, *arguments.tolerances, tightest / 100]
    expected, results, gains = json.loads(EXPECTED.read_text()), {}, []
    print("their time over ours     Diffrax, gradient   Diffrax, value   diffsol, value")
    for name in arguments.only:
        runs = {
            "covector": run_program(ours, name, wider),
            "Diffrax": run_diffrax(every[name], arguments.tolerances),
            "diffsol": run_program(diffsol, name, arguments.tolerances),
        }
        results[name] = curves = curves_of(runs, expected.get(name) or reference(every[name]))
        pairs = [("Diffrax", "gradient"), ("Diffrax", "value"), ("diffsol", "value")]
        row = [speedup(curves.get(("covector", key[1]), []), curves.get(key, [])) for key in pairs]
        gains.append(row)
        print(f"{name:22}{row[0]:20.2f}{row[1]:17.2f}{row[2]:17.2f}", flush=True)
    row = np.exp(np.log(gains).mean(axis=0)).tolist()
    print(f"{'geometric mean':22}{row[0]:20.2f}{row[1]:17.2f}{row[2]:17.2f}")
    if arguments.plot:
        plot(results, arguments.plot)


if __name__ == "__main__":
    main()
