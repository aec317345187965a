"""Whole numbers that are known only to lie between a lowest and a highest value."""

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Counter:
    """Some number from 0 to `last`, and the same number wherever it appears."""

    last: int


class Interval:
    """`base` plus a multiple of each counter. Keeping the counters apart makes `(i + T) - i` exactly `T`."""

    def __init__(self, base: int, multiples: dict[Counter, int] | None = None) -> None:
        self.base, self.multiples = base, multiples or {}
        moves = [counter.last * times for counter, times in self.multiples.items()]
        self.low = base + sum(move for move in moves if move < 0)
        self.high = base + sum(move for move in moves if move > 0)
        self.is_exact = self.low == self.high

    def __add__(self, other: "Interval") -> "Interval":
        x, y = self.multiples, other.multiples
        return Interval(self.base + other.base, {key: x.get(key, 0) + y.get(key, 0) for key in x | y})

    def __neg__(self) -> "Interval":
        return self * Interval(-1)

    def __sub__(self, other: "Interval") -> "Interval":
        return self + -other

    def __mul__(self, other: "Interval") -> "Interval":
        for x, y in ((self, other), (other, self)):
            if y.is_exact:
                return Interval(x.base * y.low, {key: times * y.low for key, times in x.multiples.items()})
        corners = [x * y for x in (self.low, self.high) for y in (other.low, other.high)]
        return between(min(corners), max(corners))

    def __floordiv__(self, divisor: int) -> "Interval":
        return between(*sorted((self.low // divisor, self.high // divisor)))

    def __mod__(self, divisor: int) -> "Interval":
        quotient = self // divisor
        if quotient.is_exact:
            return self - quotient * Interval(divisor)
        return between(0, divisor - 1) if divisor > 0 else between(divisor + 1, 0)


def between(low: int, high: int) -> Interval:
    return Interval(low, {Counter(high - low): 1})


def smaller(x: Interval, y: Interval) -> Interval:
    gap = x - y
    return x if gap.high <= 0 else y if gap.low >= 0 else between(min(x.low, y.low), min(x.high, y.high))


def larger(x: Interval, y: Interval) -> Interval:
    return -smaller(-x, -y)


def turns(start: Interval, stop: Interval, step: int) -> list[Interval]:
    """Intervals that cover `range(start, stop, step)`. The last turn, often a clipped tile, has its own."""
    if step < 0:
        return [-turn for turn in turns(-start, -stop, -step)]
    length = stop - start
    if length.high <= 0:
        return []
    if not (length.is_exact or start.is_exact):
        return [between(start.low, stop.high - 1)]
    last = (length.high - 1) // step
    counts = [between(0, last - 1), Interval(last)] if last else [Interval(0)]
    return [start + count * Interval(step) for count in counts]
