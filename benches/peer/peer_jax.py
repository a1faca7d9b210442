"""The JAX side of the benchmark: one JSON line per spelling of each workload.

README.md defines the workloads, the inputs, the checksum and the measurement.
"""

import argparse
import json
import math
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from compare import Record, disagreement
from jax import Array, lax

Tree = Any
Pair = tuple[Array, Array]
# Takes a workload's arguments; returns the value and the tuple of results to checksum.
Spelling = Callable[..., tuple[Array, tuple[Tree, ...]]]

CHUNK = 1 << 20  # elements hashed at a time, to bound memory at large scales
WARMUP_CALLS = 2
MIN_SAMPLES, MAX_SAMPLES, SAMPLING_SECONDS = 5, 21, 2.0


@dataclass(frozen=True)
class Workload:
    args: tuple[Tree, ...]
    spellings: dict[str, Spelling]
    gpu_spellings: dict[str, Spelling] = field(default_factory=dict)  # too slow on CPU
    sequential: bool = False  # nothing to run in parallel, so it stays on the CPU
    stateful: bool = False  # each call's results are donated to the next call
    calls_per_sample: int = 1


# Inputs and checksums


def unit(seed: int, stream: int, start: int, stop: int) -> np.ndarray:
    """u(stream, i) for start <= i < stop: 24 hashed bits as a number in [0, 1)."""
    z = np.arange(start, stop, dtype=np.uint64) + ((seed << 48) + (stream << 40) + 1)
    z *= 0x9E3779B97F4A7C15
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB
    return (z >> 40) / 2.0**24


def chunks(size: int) -> Iterator[tuple[int, int]]:
    for start in range(0, size, CHUNK):
        yield start, min(start + CHUNK, size)


def uniform(
    seed: int, stream: int, lo: float, hi: float, *shape: int, dtype: type = np.float64
) -> np.ndarray:
    out: np.ndarray = np.empty(math.prod(shape), dtype)
    for start, stop in chunks(out.size):
        out[start:stop] = lo + (hi - lo) * unit(seed, stream, start, stop)
    return out.reshape(shape)


def checksum(seed: int, results: tuple[Tree, ...]) -> list[list[float]]:
    pairs = []
    for j, result in enumerate(results):
        flat = np.concatenate([np.asarray(leaf).ravel() for leaf in jax.tree.leaves(result)])
        dot = squares = 0.0
        for start, stop in chunks(flat.size):
            g = flat[start:stop].astype(np.float64)
            dot += float(np.sum((2 * unit(seed, 100 + j, start, stop) - 1) * g))
            squares += float(np.sum(g * g))
        pairs.append([dot, math.sqrt(squares)])
    return pairs


def reverse(loss: Callable[..., Array], wrt: int = 1) -> Spelling:
    """Reverse mode with respect to the first `wrt` arguments."""
    return jax.value_and_grad(loss, argnums=tuple(range(wrt)))


# Workloads


def fold(scale: int, seed: int) -> Workload:
    n = 1_000_000 * scale

    def loss(x: Array, w: Array, *, remat: bool) -> Array:
        def step(c: Array, xi: Array) -> tuple[Array, None]:
            return c + (4 / n) * jnp.tanh(w * c + xi), None

        body = jax.checkpoint(step, prevent_cse=False) if remat else step
        return lax.scan(body, x[0], x[1:])[0]

    return Workload(
        (uniform(seed, 0, -1, 2, n), np.float64(-0.75)),
        {
            "scan": reverse(partial(loss, remat=False), 2),
            "scan_checkpoint": reverse(partial(loss, remat=True), 2),
        },
        sequential=True,
    )


def cumprod(scale: int, seed: int) -> Workload:
    n = 1_000_000 * scale

    def scan(x: Array, c: Array) -> Array:
        _, products = lax.scan(lambda p, xi: (p * xi, p * xi), jnp.ones((), x.dtype), x)
        return jnp.sum(c * products)

    def carried(x: Array, c: Array) -> Array:
        def step(state: Pair, xc: Pair) -> tuple[Pair, None]:
            product = state[0] * xc[0]
            return (product, state[1] + xc[1] * product), None

        start = jnp.ones((), x.dtype), jnp.zeros((), x.dtype)
        return lax.scan(step, start, (x, c))[0][1]

    def builtin(x: Array, c: Array) -> Array:
        return jnp.sum(c * jnp.cumprod(x))

    def associative(x: Array, c: Array) -> Array:
        return jnp.sum(c * lax.associative_scan(jnp.multiply, x))

    return Workload(
        (uniform(seed, 0, 1 - 2**-10, 1 + 2**-10, n), uniform(seed, 1, 0, 1, n)),
        {
            "scan": reverse(scan),
            "scan_carried_sum": reverse(carried),
            "cumprod": reverse(builtin),
        },
        {"associative_scan": reverse(associative)},
    )


def recurrence(scale: int, seed: int) -> Workload:
    shape = (250 * scale, 4000)
    Affine = tuple[Array, Array]

    def scan(a: Array, b: Array) -> Array:
        def step(h: Array, ab: Affine) -> tuple[Array, Array]:
            h = ab[0] * h + ab[1]
            return h, h

        _, h = lax.scan(step, jnp.zeros(a.shape[:-1], a.dtype), (a.T, b.T))
        return jnp.sum(h * h)

    def rows(a: Array, b: Array) -> tuple[Array, tuple[Array, ...]]:
        """One row at a time, forward and back: no transposes, and it stays in cache."""
        values, gradients = lax.map(lambda ab: reverse(scan, 2)(*ab), (a, b))
        return jnp.sum(values), gradients

    def associative(a: Array, b: Array) -> Array:
        def compose(first: Affine, second: Affine) -> Affine:
            return second[0] * first[0], second[0] * first[1] + second[1]

        _, h = lax.associative_scan(compose, (a, b), axis=1)
        return jnp.sum(h * h)

    return Workload(
        (uniform(seed, 0, 0.75, 1, *shape), uniform(seed, 1, -1, 1, *shape)),
        {"scan": reverse(scan, 2), "rows": rows},
        {"associative_scan": reverse(associative, 2)},
    )


def segmented(scale: int, seed: int) -> Workload:
    n = 1_000_000 * scale
    starts = uniform(seed, 1, 0, 1, n) < 1 / 64
    starts[0] = True
    ids = np.cumsum(starts, dtype=np.int32) - 1

    def loss(x: Array, ids: Array, c: Array) -> Array:
        sums = jax.ops.segment_sum(
            jnp.exp(x), ids, len(c), indices_are_sorted=True, mode="promise_in_bounds"
        )
        return jnp.sum(c * jnp.log(sums))

    return Workload(
        (uniform(seed, 0, -2, 2, n), ids, uniform(seed, 2, 0.5, 1.5, int(ids[-1]) + 1)),
        {"segment_sum": reverse(loss)},
    )


def nbody(scale: int, seed: int) -> Workload:
    block, softening = 32, 1 / 64
    n = block * math.isqrt(4096 * scale)

    def pairs(p: Array, mp: Array, q: Array, mq: Array) -> Array:
        """Sum over all ordered pairs; p and q hold one row per coordinate."""
        r2 = sum((p[k][:, None] - q[k]) ** 2 for k in range(3))
        return jnp.sum(mp * jnp.sum(mq * lax.rsqrt(r2 + softening), axis=1))

    def split(p: Array, m: Array) -> tuple[Array, Array]:
        return p.reshape(-1, block, 3).swapaxes(1, 2), m.reshape(-1, block)

    def potential(total: Array, m: Array) -> Array:
        """Drop the i = j terms and count each pair once."""
        return -0.5 * (total - jnp.sum(m * m) / math.sqrt(softening))

    def dense(p: Array, m: Array) -> Array:
        return potential(pairs(p.T, m, p.T, m), m)

    def blocks(p: Array, m: Array) -> Array:
        q = p.T
        rows = jax.checkpoint(lambda pm: pairs(pm[0], pm[1], q, m), prevent_cse=False)
        return potential(jnp.sum(lax.map(rows, split(p, m))), m)

    # Both ends of a pair contribute alike, so these three differentiate one end only.
    def dense_symmetrised(p: Array, m: Array) -> tuple[Array, tuple[Array]]:
        total, g = jax.value_and_grad(pairs)(p.T, m, p.T, m)
        return potential(total, m), (-g.T,)

    def blocks_symmetrised(p: Array, m: Array) -> tuple[Array, tuple[Array]]:
        q = p.T
        totals, g = lax.map(lambda pm: jax.value_and_grad(pairs)(*pm, q, m), split(p, m))
        return potential(jnp.sum(totals), m), (-g.swapaxes(1, 2).reshape(n, 3),)

    def sweep_symmetrised(p: Array, m: Array) -> tuple[Array, tuple[Array]]:
        """One body against all per step, so that the loop holds no reduction."""
        coordinates = tuple(p.T)

        def step(sums: tuple[Array, ...], body: Pair) -> tuple[tuple[Array, ...], None]:
            def energies(*q: Array) -> Array:
                r2 = sum((q[k] - body[0][k]) ** 2 for k in range(3))
                return body[1] * jnp.sqrt(1 / (r2 + softening))  # f64 rsqrt is slower

            e, pullback = jax.vjp(energies, *coordinates)
            return jax.tree.map(jnp.add, sums, (e, *pullback(m))), None

        (e, *g), _ = lax.scan(step, (jnp.zeros_like(m),) * 4, (p, m), unroll=4)
        return potential(jnp.sum(m * e), m), (-jnp.stack(g, axis=1),)

    return Workload(
        (uniform(seed, 0, -1, 1, n, 3), uniform(seed, 1, 0.5, 1.5, n)),
        {
            "blocks": reverse(blocks),
            "blocks_symmetrised": blocks_symmetrised,
            "sweep_symmetrised": sweep_symmetrised,
        },
        {"dense": reverse(dense), "dense_symmetrised": dense_symmetrised},
    )


def pendulum(scale: int, seed: int) -> Workload:
    n, steps, dt = 2000 * scale, 300, 1 / 64
    State = tuple[Array, Array]

    def scores(q: Array, v: Array, g: Array, unroll: int = 1) -> Array:
        def step(state: State, _: None) -> tuple[State, None]:
            q, v = state
            q = q + dt / 2 * v
            v = v - dt * g * jnp.sin(q)
            return (q + dt / 2 * v, v), None

        (q, v), _ = lax.scan(step, (q, v), length=steps, unroll=unroll)
        return q * q + v * v

    def loss(q: Array, v: Array, g: Array, unroll: int = 1) -> Array:
        return jnp.sum(scores(q, v, g, unroll))

    def blocks(q: Array, v: Array, g: Array) -> tuple[Array, tuple[Array, ...]]:
        values, (dq, dv, dg) = lax.map(
            lambda qv: reverse(loss, 3)(*qv, g),
            (q.reshape(-1, 400), v.reshape(-1, 400)),
        )
        return jnp.sum(values), (dq.ravel(), dv.ravel(), jnp.sum(dg))

    def forward(q: Array, v: Array, g: Array, unroll: int = 1) -> tuple[Array, tuple[Array, ...]]:
        """The pendulums are independent, so three tangents give every derivative."""

        def shifted(d: Array) -> tuple[Array, Array]:
            out = scores(q + d[0], v + d[1], g + d[2], unroll)
            return out, out

        jacobian, out = jax.jacfwd(shifted, has_aux=True)(jnp.zeros(3, q.dtype))
        return jnp.sum(out), (jacobian[:, 0], jacobian[:, 1], jnp.sum(jacobian[:, 2]))

    return Workload(
        (
            uniform(seed, 0, -1.5, 1.5, n),
            uniform(seed, 1, -1, 1, n),
            np.float64(9.8125),
        ),
        {"scan": reverse(loss, 3), "blocks": blocks, "forward": forward},
        {
            "scan_unrolled": reverse(partial(loss, unroll=10), 3),
            "forward_unrolled": partial(forward, unroll=10),
        },
    )


def heat(scale: int, seed: int) -> Workload:
    steps = 40

    def advance(u: Array, padded: Array, k: Array) -> Array:
        around = padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]
        return u + k * (around - 4 * u)

    def pad(u: Array, k: Array, unroll: int = 1) -> Array:
        def step(u: Array, _: None) -> tuple[Array, None]:
            return advance(u, jnp.pad(u, 1), k), None

        u, _ = lax.scan(step, u, length=steps, unroll=unroll)
        return jnp.sum(u * u)

    def halo(u: Array, k: Array) -> Array:
        def step(padded: Array, _: None) -> tuple[Array, None]:
            return jnp.pad(advance(padded[1:-1, 1:-1], padded, k), 1), None

        u, _ = lax.scan(step, jnp.pad(u, 1), length=steps)
        return jnp.sum(u * u)

    return Workload(
        (uniform(seed, 0, -1, 1, 300 * scale, 300), np.float64(0.1875)),
        {
            "pad": reverse(pad, 2),
            "pad_unrolled": reverse(partial(pad, unroll=steps), 2),
            "halo": reverse(halo, 2),
        },
    )


def elementwise(scale: int, seed: int) -> Workload:
    def chain(x: Array) -> Array:
        a = jnp.sin(3 * x) * jnp.exp(-0.5 * x * x)
        b = jnp.tanh(a + 0.5 * x)
        c = jnp.log(1 + b * b + jnp.exp(a))
        return c * c + a * b

    def forward(x: Array) -> tuple[Array, tuple[Array]]:
        y, slope = jax.jvp(chain, (x,), (jnp.ones_like(x),))
        return jnp.sum(y), (slope,)

    plain = reverse(lambda x: jnp.sum(chain(x)))

    def blocks(x: Array) -> tuple[Array, tuple[Array]]:
        values, (g,) = lax.map(plain, x.reshape(-1, 2000))
        return jnp.sum(values), (g.ravel(),)

    return Workload(
        (uniform(seed, 0, -2, 2, 2_000_000 * scale, dtype=np.float32),),
        {"plain": plain, "blocks": blocks, "forward": forward},
    )


def mlp(scale: int, seed: int) -> Workload:
    batch = 512 * scale
    shapes = [(256, 512), (512,), (512, 512), (512,), (512, 10), (10,)]
    draw = partial(uniform, seed, dtype=np.float32)
    weights = [draw(k, -0.125, 0.125, *shape) for k, shape in enumerate(shapes)]
    labels = uniform(seed, 7, 0, 10, batch).astype(np.int32)

    def loss(*args: Array) -> Array:
        w1, b1, w2, b2, w3, b3, x, labels = args
        z = jnp.tanh(jnp.tanh(x @ w1 + b1) @ w2 + b2) @ w3 + b3
        picked = jnp.take_along_axis(z, labels[:, None], axis=1)[:, 0]
        return jnp.mean(jax.nn.logsumexp(z, axis=1) - picked)

    return Workload((*weights, draw(6, -1, 1, batch, 256), labels), {"plain": reverse(loss, 6)})


def tree(scale: int, seed: int) -> Workload:
    ends = np.cumsum([8 * (1 + leaf % 4) * scale for leaf in range(1000)])

    def nested(stream: int, lo: float, hi: float) -> Tree:
        flat = uniform(seed, stream, lo, hi, int(ends[-1]), dtype=np.float32)
        leaves = iter(np.split(flat, ends[:-1]))
        keys = "0123456789"
        return {a: {b: {c: next(leaves) for c in keys} for b in keys} for a in keys}

    def loss(p: Tree) -> Array:
        return jnp.sum(jnp.stack([jnp.sum((x * x - 0.25) ** 2) for x in jax.tree.leaves(p)]))

    def step(p: Tree, m: Tree, v: Tree) -> tuple[Array, tuple[Tree, ...]]:
        value, g = jax.value_and_grad(loss)(p)
        m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, g)
        v = jax.tree.map(lambda v, g: 0.99 * v + 0.01 * g * g, v, g)
        p = jax.tree.map(lambda p, m, v: p - 0.05 * m / (jnp.sqrt(v) + 1e-8), p, m, v)
        return value, (p, m, v)

    state = nested(0, -1, 1), nested(1, -0.125, 0.125), nested(2, 1 / 64, 1 / 16)
    return Workload(state, {"donated": step}, stateful=True)


def tiny(scale: int, seed: int) -> Workload:
    del scale

    def loss(x: Array) -> Array:
        return x * jnp.sin(x) + jnp.exp(-x * x)

    return Workload((uniform(seed, 0, 0.5, 1.5),), {"plain": reverse(loss)}, calls_per_sample=1000)


ARRAYS = (fold, cumprod, recurrence, segmented, nbody, pendulum, heat, elementwise, mlp)
WORKLOADS = {build.__name__: build for build in (*ARRAYS, tree, tiny)}
# These loop over elements or small blocks: on a GPU, up to a million launches per call.
CPU_ONLY_SPELLINGS = {
    ("cumprod", "scan"),
    ("cumprod", "scan_carried_sum"),
    ("recurrence", "rows"),
    ("nbody", "sweep_symmetrised"),
    ("pendulum", "blocks"),
    ("elementwise", "blocks"),
}


# Measurement


def measure(workload: Workload, spelling: Spelling, device: jax.Device, seed: int) -> Record:
    args = jax.block_until_ready(jax.device_put(workload.args, device))
    donated = tuple(range(len(args))) if workload.stateful else ()
    compiled = jax.jit(spelling, donate_argnums=donated)

    def call() -> tuple[Array, tuple[Tree, ...]]:
        nonlocal args
        value, results = compiled(*args)
        value.block_until_ready()  # one executable: its outputs become ready together
        if workload.stateful:
            args = results
        return value, results

    def sample() -> float:
        start = time.perf_counter()
        for _ in range(workload.calls_per_sample):
            call()
        return (time.perf_counter() - start) / workload.calls_per_sample

    start = time.perf_counter()
    value, results = call()
    first = time.perf_counter() - start
    answer = {"value": float(value), "checksum": checksum(seed, results)}
    del value, results

    for _ in range(WARMUP_CALLS):
        sample()
    samples = [sample() for _ in range(MIN_SAMPLES)]
    while len(samples) < MAX_SAMPLES and sum(samples) < SAMPLING_SECONDS:
        samples.append(sample())
    return {
        "first_ms": 1e3 * first,
        "median_ms": 1e3 * statistics.median(samples),
        **answer,
    }


def run(name: str, options: argparse.Namespace) -> Iterator[Record]:
    workload = WORKLOADS[name](options.scale, options.seed)
    platform = "cpu" if workload.sequential else options.device
    spellings = dict(workload.spellings)
    if platform == "gpu" or options.all_spellings:
        spellings |= workload.gpu_spellings
    for variant, spelling in spellings.items():
        if platform == "gpu" and (name, variant) in CPU_ONLY_SPELLINGS:
            continue
        yield {
            "workload": name,
            "variant": variant,
            "device": platform,
            "threads": len(os.sched_getaffinity(0)),
            **measure(workload, spelling, jax.devices(platform)[0], options.seed),
        }


def restart_tuned(options: argparse.Namespace) -> None:
    """Re-execute once: the allocator and thread pools are configured at start-up."""
    if os.environ.get("PEER_JAX_TUNED"):
        return
    if options.threads == "1":
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    env = {**os.environ, "PEER_JAX_TUNED": "1"}
    if options.device == "cpu":
        env |= {
            "JAX_PLATFORMS": "cpu",
            # Keep freed buffers mapped. A thread's own arena ignores the last two.
            "MALLOC_ARENA_MAX": "1",
            "MALLOC_MMAP_MAX_": "0",
            "MALLOC_TRIM_THRESHOLD_": "4000000000",
        }
        if "avx512f" in Path("/proc/cpuinfo").read_text().split():
            flags = env.get("XLA_FLAGS", "")
            env["XLA_FLAGS"] = f"--xla_cpu_prefer_vector_width=512 {flags}".strip()
    os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], env)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all eleven")
    parser.add_argument("--threads", choices=["1", "all"], default="all")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--scale", type=int, default=1, metavar="K")
    parser.add_argument("--seed", type=int, default=0, metavar="S")
    parser.add_argument(
        "--all-spellings",
        action="store_true",
        help="run the GPU spellings on the CPU too",
    )
    options = parser.parse_intermixed_args()
    if unknown := [name for name in options.names if name not in WORKLOADS]:
        parser.error(f"unknown workload {unknown[0]}; choose from {', '.join(WORKLOADS)}")
    if options.scale < 1 or not 0 <= options.seed < 1 << 16:
        parser.error("--scale must be at least 1 and --seed between 0 and 65535")
    return options


def main() -> None:
    options = parse_options()
    restart_tuned(options)
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_enable_compilation_cache", False)
    if options.device == "gpu":
        jax.config.update("jax_default_matmul_precision", "highest")  # f32, not TF32
    try:
        jax.devices(options.device)
    except RuntimeError as error:
        sys.exit(f"JAX has no {options.device} device: {error}")

    for name in options.names or WORKLOADS:
        reference = None
        for record in run(name, options):
            reference = reference or record
            if difference := disagreement(record, reference):
                sys.exit(f"{name} ({record['variant']}): {difference}")
            print(json.dumps(record), flush=True)


if __name__ == "__main__":
    main()
