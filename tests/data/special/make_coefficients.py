"""Writes src/composite/coefficients.rs: polynomial fits and quadrature rules, from mpmath.

Run it in the project's root. Each fit interpolates at Chebyshev's nodes, and is cut where the rest
of its Chebyshev series is below a quarter of a rounding error.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import mpmath as mp

mp.mp.dps = 60
Real = Any
NODES = 64
HEADER = """\
//! Polynomial fits and quadrature rules, written by `tests/data/special/make_coefficients.py`.

/// A table for `f32` and one for `f64`.
pub(crate) struct ByWidth {
    pub single: &'static [f64],
    pub double: &'static [f64],
}
"""


def fit(f: Callable[[Real], Real], size: float) -> list[list[Real]]:
    """`f(u)` from 0 to 1 in powers of `2u - 1`, to the rounding of `size` in each width."""
    angles = [mp.pi * (j + mp.mpf(1) / 2) / NODES for j in range(NODES)]
    values = [f((1 + mp.cos(angle)) / 2) for angle in angles]
    series = [
        mp.fdot(values, [mp.cos(k * angle) for angle in angles]) * (2 if k else 1) / NODES
        for k in range(NODES)
    ]
    tables = []
    for digits in (24, 53):
        allowed = size * 2.0 ** (-digits - 1)
        terms = next(n for n in range(NODES) if sum(abs(c) for c in series[n:]) < allowed)
        tables.append(in_powers(series[:terms]))
    return tables


def in_powers(series: list[Real]) -> list[Real]:
    """A Chebyshev series as a polynomial."""
    powers = [mp.mpf(0)] * len(series)
    before, own = [0, 1], [1]
    for coefficient in series:
        for k, entry in enumerate(own[: len(series)]):
            powers[k] += coefficient * entry
        doubled = [0] + [2 * entry for entry in own]
        before, own = own, [a - b for a, b in zip(doubled, [*before, 0, 0], strict=False)]
    return powers


def erfcx(u: Real) -> Real:
    x = 4 * u / (1 - u)
    return ((1 + 2 * x) * mp.exp(x * x) * mp.erfc(x) - 1) / u


def bessel(n: int) -> Iterator[tuple[str, str, Callable[[Real], Real], float]]:
    """For the order `n`: each fit's name, its meaning, its function of `u`, and its size."""

    def j_near(u: Real) -> Real:
        x = 4 * mp.sqrt(u)
        return (mp.besselj(n, x) / (x / 2) ** n - 1) / x**2

    def y_near(u: Real) -> Real:
        x = 4 * mp.sqrt(u)
        return (mp.bessely(n, x) - 2 / mp.pi * (mp.log(x) * mp.besselj(n, x) - n / x)) / x**n

    def hankel(u: Real) -> Real:
        x = 4 / mp.sqrt(u)
        phase = x - (2 * n + 1) * mp.pi / 4
        return mp.hankel1(n, x) * mp.expj(-phase) * mp.sqrt(mp.pi * x / 2)

    def i_far(u: Real) -> Real:
        x = 8 / u
        return mp.besseli(n, x) * mp.exp(-x) * mp.sqrt(x)

    def k_near(u: Real) -> Real:
        x = mp.sqrt(u)
        return (mp.besselk(n, x) + (-1) ** n * mp.log(x) * mp.besseli(n, x) - n / x) / x**n

    def k_far(u: Real) -> Real:
        x = 1 / u**2
        return mp.besselk(n, x) * mp.exp(x) * mp.sqrt(x)

    yield "J_NEAR", "`(Jₙ(x) / (x/2)ⁿ - 1) / x²`, with `u = x²/16`", j_near, 0.01
    yield "Y_NEAR", "`(Yₙ(x) - (2/π)·(ln x·Jₙ(x) - n/x)) / xⁿ`, with `u = x²/16`", y_near, 0.1
    yield "HANKEL_P", "Hankel's `Pₙ(x)`, with `u = 16/x²`", lambda u: hankel(u).real, 1
    yield (
        "HANKEL_Q",
        "Hankel's `Qₙ(x)` times `x`, with `u = 16/x²`",
        lambda u: hankel(u).imag * 4 / mp.sqrt(u),
        2,
    )
    yield "I_FAR", "`Iₙ(x)·√x / eˣ`, with `u = 8/x`", i_far, 0.4
    yield "K_NEAR", "`(Kₙ(x) + (-1)ⁿ·ln x·Iₙ(x) - n/x) / xⁿ`, with `u = x²`", k_near, 0.4
    yield "K_FAR", "`Kₙ(x)·√x·eˣ`, with `u = 1/√x`", k_far, 1


def legendre(n: int) -> list[Real]:
    """The coefficients of a Legendre polynomial, from the constant term on."""
    return list(mp.taylor(lambda x: mp.legendre(n, x), 0, n))


def roots(polynomial: list[Real]) -> list[Real]:
    found = mp.polyroots(polynomial[::-1], maxsteps=500, extraprec=400)
    return sorted(mp.chop(mp.re(root), 1e-50) for root in found)


def moment(power: int) -> Real:
    return mp.mpf(0 if power % 2 else 2) / (power + 1)


def weights(nodes: list[Real]) -> list[Real]:
    """Those that integrate as many powers as there are nodes, from -1 to 1."""
    powers = range(len(nodes))
    table = mp.matrix([[node**k for node in nodes] for k in powers])
    return list(mp.lu_solve(table, [moment(k) for k in powers]))


def kronrod(n: int) -> list[Real]:
    """The roots of Stieltjes's polynomial, whose product with `Pₙ` is orthogonal to `1 … xⁿ`."""
    gauss = legendre(n)

    def weighted(power: int) -> Real:
        return sum(c * moment(power + i) for i, c in enumerate(gauss))

    table = mp.matrix([[weighted(j + k) for j in range(n + 1)] for k in range(n + 1)])
    return roots([*mp.lu_solve(table, [-weighted(n + 1 + k) for k in range(n + 1)]), 1])


def listed(numbers: list[Real]) -> str:
    texts = [repr(float(number)) for number in numbers]
    rows = (", ".join(texts[i : i + 4]) for i in range(0, len(texts), 4))
    return "&[\n" + "".join(f"        {row},\n" for row in rows) + "    ]"


def by_width(tables: list[list[Real]]) -> str:
    return f"ByWidth {{\n    single: {listed(tables[0])},\n    double: {listed(tables[1])},\n}}"


def constants() -> Iterator[tuple[str, str, str, str]]:
    """Each constant's comment, name, type and value."""
    meaning = "`((1 + 2x)·erfcx x - 1) / u`, with `u = x / (x + 4)`"
    yield meaning, "ERFCX", "ByWidth", by_width(fit(erfcx, 1))
    inverse = fit(lambda u: (mp.rgamma(2 * u) - 1) / (2 * u - 1), 0.25)
    meaning = "`(1/Γ(1 + x) - 1) / x`, with `u = (1 + x) / 2`"
    yield meaning, "INVERSE_FACTORIAL", "ByWidth", by_width(inverse)
    for first, second in zip(bessel(0), bessel(1), strict=True):
        tables = ", ".join(by_width(fit(f, size)) for _, _, f, size in (first, second))
        yield f"For each order `n`: {first[1]}", first[0], "[ByWidth; 2]", f"[{tables}]"

    rules = [roots(legendre(n)) for n in (16, 36)]
    nodes = by_width([[(1 + node) / 2 for node in rule] for rule in rules])
    yield "The nodes of Gauss and Legendre from 0 to 1", "GAUSS_NODES", "ByWidth", nodes
    halved = by_width([[weight / 2 for weight in weights(rule)] for rule in rules])
    yield "Their weights", "GAUSS_WEIGHTS", "ByWidth", halved

    gauss = roots(legendre(10))
    extended = sorted(gauss + kronrod(10))
    embedded = dict(zip(gauss, weights(gauss), strict=True))
    yield "Kronrod's 21 nodes from -1 to 1", "KRONROD_NODES", "&[f64]", listed(extended)
    yield "Their weights", "KRONROD_WEIGHTS", "&[f64]", listed(weights(extended))
    lesser = listed([embedded.get(node, 0) for node in extended])
    yield "The weights of Gauss's rule, on ten of them", "EMBEDDED_WEIGHTS", "&[f64]", lesser


def main() -> None:
    items = (
        f"\n/// {comment}.\n#[rustfmt::skip]\npub(crate) const {name}: {kind} = {value};\n"
        for comment, name, kind, value in constants()
    )
    Path("src/composite/coefficients.rs").write_text(HEADER + "".join(items))


if __name__ == "__main__":
    main()
