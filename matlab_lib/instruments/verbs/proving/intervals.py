"""Whole numbers that are known only to lie between a lowest and a highest value.

An interval also remembers which unknowns it is made from, such as the number of a loop's iteration. With
only a lowest and a highest value, `(i + T) - i` would seem to vary as widely as `i` does.
"""

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Unknown:
    """Some number from 0 to `last`, and the same number wherever it appears."""

    last: int


class Interval:
    """`base` plus a multiple of each unknown."""

    def __init__(self, base: int, multiples: dict[Unknown, int] | None = None) -> None:
        self.base = base
        self.multiples = multiples or {}
        moves = [unknown.last * times for unknown, times in self.multiples.items()]
        self.low = base + sum(move for move in moves if move < 0)
        self.high = base + sum(move for move in moves if move > 0)
        self.is_exact = self.low == self.high

    def __add__(self, other: "Interval") -> "Interval":
        multiples = dict(self.multiples)
        for unknown, times in other.multiples.items():
            multiples[unknown] = multiples.get(unknown, 0) + times
        return Interval(self.base + other.base, multiples)

    def __neg__(self) -> "Interval":
        return self * Interval(-1)

    def __sub__(self, other: "Interval") -> "Interval":
        return self + -other

    def __mul__(self, other: "Interval") -> "Interval":
        if other.is_exact:
            return self._scaled(other.low)
        if self.is_exact:
            return other._scaled(self.low)
        corners = [x * y for x in (self.low, self.high) for y in (other.low, other.high)]
        return between(min(corners), max(corners))

    def _scaled(self, factor: int) -> "Interval":
        multiples = {unknown: times * factor for unknown, times in self.multiples.items()}
        return Interval(self.base * factor, multiples)

    def __floordiv__(self, divisor: int) -> "Interval":
        return between(*sorted((self.low // divisor, self.high // divisor)))

    def __mod__(self, divisor: int) -> "Interval":
        quotient = self // divisor
        if quotient.is_exact:
            return self - quotient * Interval(divisor)
        return between(0, divisor - 1) if divisor > 0 else between(divisor + 1, 0)


def between(low: int, high: int) -> Interval:
    return Interval(low, {Unknown(high - low): 1})


def smaller(x: Interval, y: Interval) -> Interval:
    gap = x - y
    if gap.high <= 0:
        return x
    if gap.low >= 0:
        return y
    return between(min(x.low, y.low), min(x.high, y.high))


def larger(x: Interval, y: Interval) -> Interval:
    return -smaller(-x, -y)


def covering(start: Interval, stop: Interval, step: int) -> list[Interval]:
    """Intervals that cover `range(start, stop, step)`. The last value, often at an edge, has its own."""
    if step < 0:
        return [-value for value in covering(-start, -stop, -step)]
    length = stop - start
    if length.high <= 0:
        return []
    if not (length.is_exact or start.is_exact):
        return [between(start.low, stop.high - 1)]
    last = (length.high - 1) // step
    counts = [between(0, last - 1), Interval(last)] if last else [Interval(0)]
    return [start + count * Interval(step) for count in counts]
