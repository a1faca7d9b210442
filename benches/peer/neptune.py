"""Find Neptune from the other planets' positions, in JAX (pip install jax).

usage: neptune.py POSITIONS.csv EPOCH

Nothing checks the units here: everything is SI by convention.
"""

import csv
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray

Vector = NDArray[np.float64]

jax.config.update("jax_enable_x64", True)

G = 6.67430e-11
AU = 1.495978707e11
YEAR = 365.25 * 86400
OBLIQUITY = np.radians(23.4393)
STEPS_PER_YEAR = 16
BODIES = ("jupiter", "saturn", "uranus")


def potential(x: Array, mass: Array) -> Array:
    i, j = np.triu_indices(len(mass), 1)
    return -G * jnp.sum(mass[i] * mass[j] / jnp.linalg.norm(x[i] - x[j], axis=1))


def orbits(p: Array, years: int, dt: float = YEAR / STEPS_PER_YEAR) -> Array:
    """Positions relative to the central mass, once a year. p: that mass, then (m, x, v)s."""
    planets = p[1:].reshape(-1, 7)
    mass = jnp.concatenate([p[:1], planets[:, 0]])
    state = jnp.pad(jnp.stack([planets[:, 1:4], planets[:, 4:]]), ((0, 0), (1, 0), (0, 0)))

    def rate(s: Array) -> Array:
        return jnp.stack([s[1], -jax.grad(potential)(s[0], mass) / mass[:, None]])

    def rk4(s: Array, _: None) -> tuple[Array, None]:
        a = rate(s)
        b = rate(s + dt / 2 * a)
        c = rate(s + dt / 2 * b)
        return s + dt / 6 * (a + 2 * b + 2 * c + rate(s + dt * c)), None

    def year(s: Array, _: None) -> tuple[Array, Array]:
        return lax.scan(rk4, s, length=STEPS_PER_YEAR)[0], s[0, 1:] - s[0, 0]

    return lax.scan(year, state, length=years)[1]


def step(jacobian: Vector, residual: Vector, damping: float) -> Vector:
    """A Levenberg-Marquardt step. Scaling each column to norm 1 cancels its unit."""
    scale = np.linalg.norm(jacobian, axis=0)
    a = np.vstack([jacobian / scale, np.sqrt(damping) * np.eye(len(scale))])
    return np.linalg.lstsq(a, np.pad(-residual, (0, len(scale))))[0] / scale


def fit(f: Callable[..., Array], df: Callable[..., Array], p: Vector) -> tuple[Vector, int]:
    damping, r = 1e-6, np.asarray(f(p))
    for iteration in range(1, 200):
        jacobian = np.asarray(df(p))
        for _ in range(30):
            trial = p + step(jacobian, r, damping)
            s = np.asarray(f(trial))
            if s @ s < r @ r:
                break
            damping *= 10
        else:
            return p, iteration
        done = r @ r - s @ s < 1e-8 * (r @ r)
        p, r, damping = trial, s, damping / 10
        if done:
            return p, iteration
    raise RuntimeError("no convergence")


def circular(longitude: float, radius: float, central: float) -> Vector:
    """Position and velocity on a circular orbit in the ecliptic."""
    u, v = np.array([[1, 0, 0], [0, np.cos(OBLIQUITY), np.sin(OBLIQUITY)]])
    cos, sin = np.cos(longitude), np.sin(longitude)
    speed = np.sqrt(G * central / radius)
    return np.concatenate([radius * (cos * u + sin * v), speed * (cos * v - sin * u)])


def main() -> None:
    with Path(sys.argv[1]).open(newline="") as file:
        rows = list(csv.reader(file))[1:]
    seen = 1e3 * np.array([[r[2:] for r in rows if r[0] == b] for b in BODIES], dtype=float)
    seen = seen.transpose(1, 0, 2)
    span = float(sys.argv[2]) - float(rows[0][1])
    started = time.perf_counter()

    def residuals(p: Array) -> Array:
        return (orbits(p, len(seen))[:, :3] - seen).ravel()

    f, df = jax.jit(residuals), jax.jit(jax.jacfwd(residuals))
    guesses = zip((1e27, 1e27, 1e26), seen[0], (seen[1] - seen[0]) / YEAR, strict=True)
    known, _ = fit(f, df, np.concatenate([[2e30], *([m, *x, *v] for m, x, v in guesses)]))

    def trial(longitude: float) -> tuple[float, Vector]:
        """One linear fit of the known planets and the newcomer's mass, its orbit fixed."""
        p = np.concatenate([known, [1e20], circular(longitude, 38.8 * AU, known[0])])
        r, jacobian = np.asarray(f(p)), np.asarray(df(p))[:, :-6]
        change = step(jacobian, r, 0)
        p[:-6] += change
        return float(np.linalg.norm(r + jacobian @ change)) if p[-7] > 0 else np.inf, p

    start = min(map(trial, np.radians(np.arange(0, 360, 15))), key=lambda t: t[0])[1]
    found, iterations = fit(f, df, start)

    whole = int(np.ceil(span))
    position = orbits(jnp.asarray(found), whole + 1, span / whole * YEAR / STEPS_PER_YEAR)
    report = {
        "position_km": (position[-1, 3] / 1e3).tolist(),
        "mass_kg": found[-7],
        "rms_without_km": float(np.sqrt(np.mean(f(known) ** 2))) / 1e3,
        "rms_km": float(np.sqrt(np.mean(f(found) ** 2))) / 1e3,
        "iterations": iterations,
        "seconds": time.perf_counter() - started,
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main()
