"""Writes expected.json: special functions and their derivatives, from mpmath.

Each row has the arguments, which are exact in `f32`, then the value and the size against which
an error is measured, or else the derivatives.

A number on the command line sets the points for each range.
"""

import json
import random
import struct
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import mpmath as mp

mp.mp.dps = 40
Real = Any
Range = tuple[float, float]
COUNT = int(sys.argv[1]) if len(sys.argv) > 1 else 16


def erfcx(x: Real) -> Real:
    return mp.hyperu(0.5, 0.5, x * x) / mp.sqrt(mp.pi) if x > 30 else mp.exp(x * x) * mp.erfc(x)


def lower_series(a: Real, x: Real) -> Real:
    series = mp.hyp1f1(1, a + 1, x, maxterms=10**6, force_series=True)
    return series * mp.exp(a * mp.log(x) - x - mp.loggamma(a + 1))


def upper(a: Real, x: Real) -> Real:
    if a < 1000:
        return mp.gammainc(a, x, regularized=True)
    # mpmath's own series may not converge here. Far out, the result is below the range of `f64`.
    with mp.extradps(320):
        return 1 - lower_series(a, x) if x < a + 60 * mp.sqrt(a) else mp.mpf(0)


def lower(a: Real, x: Real) -> Real:
    return lower_series(a, x) if x < a else 1 - upper(a, x)


OSCILLATING = [(1e-20, 1), (1, 4), (4, 30), (30, 1e9)]
MODIFIED = [(1e-20, 0.3), (0.3, 2), (2, 12), (12, 700)]
# Each function, the ranges of its samples, and the points of its derivatives.
FUNCTIONS: dict[str, tuple[Callable[[Real], Real], list[Range], list[float]]] = {
    "erfc": (mp.erfc, [(-1e-3, -6), (1e-9, 0.5), (0.5, 8), (8, 26.5)], [-2, 0, 1, 9]),
    "erfcx": (erfcx, [(-1e-3, -26), (1e-9, 0.5), (0.5, 30), (30, 1e30)], [-2, 0, 3, 8, 1000]),
    "gamma": (mp.gamma, [(-1e-9, -1), (-1, -170), (1e-9, 1), (1, 30), (30, 171)], [-2.25, 1, 40]),
    "digamma": (mp.digamma, [(-1e-3, -300), (1e-9, 1), (1, 12), (12, 1e30)], [-2.25, 1, 40]),
}
for order in (0, 1):
    FUNCTIONS |= {
        f"bessel_j{order}": (partial(mp.besselj, order), OSCILLATING, [-3, 0, 2**-20, 1.75, 50]),
        f"bessel_y{order}": (partial(mp.bessely, order), OSCILLATING, [2**-10, 1.75, 50]),
        f"bessel_i{order}": (partial(mp.besseli, order), MODIFIED, [-3, 0, 2**-20, 1.75, 50]),
        f"bessel_k{order}": (partial(mp.besselk, order), MODIFIED, [2**-10, 1.75, 50]),
    }


def single(x: float) -> float:
    return float(struct.unpack("f", struct.pack("f", x))[0])


def sample(ends: Range) -> float:
    """It is uniform in the logarithm."""
    return single(ends[0] * (ends[1] / ends[0]) ** random.random())


def size(name: str, x: float, value: Real) -> Real:
    """The value's magnitude, or what stands for it where the function has roots."""
    if name == "digamma":
        return max(1, abs(value), mp.log(abs(x)))
    if name[:-1] in ("bessel_j", "bessel_y") and x > 0.5:
        return abs(mp.hankel1(int(name[-1]), x))
    return abs(value)


def pairs() -> Iterator[tuple[float, float]]:
    """Arguments of the incomplete gamma functions: around the median, and in both tails."""
    for ends in [(1e-6, 0.5), (0.5, 12), (12, 100), (100, 1e5)]:
        for _ in range(COUNT):
            a = sample(ends)
            yield a, single(abs(a + random.uniform(-4, 4) * max(a, 1) ** 0.5))
            yield a, single(sample((1e-3, 30)) * max(a, 1))


def main() -> None:
    random.seed(1)
    tables: dict[str, list[list[Real]]] = {}
    for name, (f, ranges, points) in FUNCTIONS.items():
        values = [(x, f(mp.mpf(x))) for ends in ranges for x in map(sample, [ends] * COUNT)]
        tables[name] = [[x, y, size(name, x, y)] for x, y in values]
        tables[f"{name} derivatives"] = [
            [x, *(mp.chop(mp.diff(f, x, n), 1e-60) for n in (1, 2, 3))] for x in points
        ]
    for name, tail in [("gammainc", lower), ("gammaincc", upper)]:
        shares = [(a, x, tail(mp.mpf(a), mp.mpf(x))) for a, x in pairs()]
        tables[name] = [[a, x, y, y * max(1, -mp.log(y))] for a, x, y in shares if y > 1e-300]
        orders = [(1, 0), (0, 1), (2, 0), (1, 1), (0, 2)]
        places = [(0.125, 0.5), (0.5, 0.25), (0.5, 1), (3, 2), (6, 1.5), (12, 30), (500, 480)]
        tables[f"{name} derivatives"] = [
            [*place, *(mp.diff(tail, place, n) for n in orders)] for place in places
        ]
    rounded = {name: [list(map(float, row)) for row in rows] for name, rows in tables.items()}
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(rows)}" for name, rows in rounded.items())
    Path(__file__).with_name("expected.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main()
