#!/usr/bin/env python3
"""Write expected.jsonl: SciPy's values and JAX's derivatives, for tests/api/linalg/peers.rs.

usage: tests/data/linalg/make_expected.py      (it needs SciPy and JAX)

Each case is a function of a matrix `a` and a right side `b`. Inputs come from a formula, and each
result is stored as its inner products with a few fixed vectors, so the file stays small.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import numpy as np
import scipy.linalg

jax.config.update("jax_enable_x64", True)

Function = Callable[[Any, Any], Any]
SQUARE = [[2, 3, 3], [18, 18], [150, 150]]
ANY_SHAPE = [[2, 4, 3], [3, 5], [21, 18], [18, 21], [160, 150]]
COMPLEX = [[2, 3, 3], [10, 10]]


def wave(shape: list[int], seed: int) -> Any:
    i = np.arange(1, int(np.prod(shape)) + 1, dtype=float)
    return np.sin(i * i + seed * i).reshape(shape)


def cases(xp: Any, la: Any) -> dict[str, tuple[list[list[int]], Function]]:
    """The functions of one matrix, in NumPy and SciPy or in JAX."""

    def flat(*arrays: Any) -> Any:
        return xp.concatenate([xp.ravel(x) for x in arrays])

    def parts(z: Any) -> Any:
        return flat(z.real, z.imag)

    def eye(a: Any) -> Any:
        return xp.eye(a.shape[0])

    def definite(a: Any) -> Any:
        return a @ a.conj().T + eye(a)

    def as_complex(a: Any) -> Any:
        return a + 1j * (a * a - 0.5)

    def phases(vectors: Any) -> Any:
        sizes = xp.abs(vectors)
        rows = xp.argmax(sizes >= 0.9 * sizes.max(axis=0), axis=0)
        leading = vectors[rows, xp.arange(vectors.shape[1])]
        return leading.conj() / xp.abs(leading)

    def lu(a: Any, b: Any) -> Any:
        _, lower, upper = la.lu(a)
        sign, logarithm = xp.linalg.slogdet(a)
        return flat(lower, upper, la.lu_solve(la.lu_factor(a), b), sign, logarithm)

    def cholesky(a: Any, b: Any) -> Any:
        lower = la.cholesky(definite(a), lower=True)
        return flat(lower, la.cho_solve((lower, True), b), 2 * xp.log(xp.diag(lower)).sum())

    def triangular(a: Any, b: Any) -> Any:
        shifted = a + a.shape[0] * eye(a)
        return flat(*(la.solve_triangular(shifted, b, lower=lower) for lower in (True, False)))

    def qr(a: Any, b: Any) -> Any:
        q, r = la.qr(a, mode="economic")
        signs = xp.sign(xp.diag(r))
        fitted = [xp.linalg.lstsq(a, b)[0]] if a.shape[0] >= a.shape[1] else []
        return flat(q * signs, r * signs[:, None], *fitted)

    def eigh(a: Any, b: Any) -> Any:
        symmetric = (a + a.T) / 2
        values, vectors = la.eigh(symmetric)
        return flat(values, vectors * phases(vectors), la.expm(symmetric / 4))

    def svd(a: Any, b: Any) -> Any:
        u, values, vt = la.svd(a, full_matrices=False)
        signs = phases(vt.T)
        return flat(values, u * signs, vt.T * signs, (u * xp.sqrt(values)) @ vt)

    def pinv(a: Any, b: Any) -> Any:
        return flat(xp.linalg.pinv(a), xp.linalg.lstsq(a, b)[0])

    def complex_solves(a: Any, b: Any) -> Any:
        z = as_complex(a)
        return flat(parts(la.solve(z, as_complex(b))), parts(la.cholesky(definite(z), lower=True)))

    def complex_eigh(a: Any, b: Any) -> Any:
        hermitian = (as_complex(a) + as_complex(a).conj().T) / 2
        values, vectors = la.eigh(hermitian)
        return flat(values, parts(vectors * phases(vectors)), parts(la.expm(hermitian / 4)))

    return {
        "solve": (SQUARE, lambda a, b: flat(la.solve(a, b), la.inv(a))),
        "lu": (SQUARE, lu),
        "cholesky": (SQUARE, cholesky),
        "solve_triangular": (SQUARE, triangular),
        "qr": (ANY_SHAPE, qr),
        "eigh": (SQUARE, eigh),
        "svd": (ANY_SHAPE, svd),
        "pinv": (ANY_SHAPE, pinv),
        "expm": (SQUARE, lambda a, b: flat(la.expm(3 * a))),
        "complex_solves": (COMPLEX, complex_solves),
        "complex_eigh": (COMPLEX, complex_eigh),
    }


def over_batch(xp: Any, f: Function) -> Function:
    return lambda a, b: f(a, b) if a.ndim == 2 else xp.stack([f(x, b) for x in a])


def summary(*arrays: Any) -> list[float]:
    """The norm, and then three inner products."""
    x = np.concatenate([np.ravel(array) for array in arrays])
    return [float(np.linalg.norm(x))] + [float(x @ wave([x.size], seed)) for seed in (7, 8, 9)]


def expected(by_scipy: Function, by_jax: Function, shape: list[int]) -> dict[str, list[float]]:
    right = [shape[-2], 2]
    point, direction = (wave(shape, 1), wave(right, 2)), (wave(shape, 3), wave(right, 4))
    value, f = over_batch(np, by_scipy)(*point), over_batch(jnp, by_jax)
    gradient = jax.grad(lambda a, b: (f(a, b) * wave(list(value.shape), 5)).sum(), argnums=(0, 1))
    slopes, curvatures = jax.jvp(jax.jit(gradient), point, direction)
    return {
        "value": summary(value),
        "jvp": summary(jax.jvp(jax.jit(f), point, direction)[1]),
        "grad": summary(*slopes),
        "hvp": summary(*curvatures),
    }


def main() -> None:
    in_jax = cases(jnp, jax.scipy.linalg)
    with Path(__file__).with_name("expected.jsonl").open("w") as file:
        for name, (shapes, f) in cases(np, scipy.linalg).items():
            for shape in shapes:
                line = {"name": name, "shape": shape} | expected(f, in_jax[name][1], shape)
                print(json.dumps(line), file=file)


if __name__ == "__main__":
    main()
