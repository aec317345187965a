"""Generated kernels must mean the same in Python and in machine code: the same values, errors and counts."""

import itertools
import random
from functools import partial

import numpy as np
import pytest
from helpers import LAYOUTS, MACHINE, PYTHON, run_in, simulated_in, stored, typed

import matlab_lib as ml

HELPERS = """\
def blend(x, scale=1, bias=0, *, y):
    return scale * x + y + bias


def fetch(buffer, at, step=1):
    return buffer[at * step]


def sweep(part, by=1.0):
    total = 0.0
    for x in part:
        total += x / by
    return total


"""
TYPES = ["float32", "float64", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64"]
CACHE = ml.Cache(96, 16, 2)


class Writer:
    """Writes one kernel of (a, b, c, M, N). Each buffer is M x N. Values stay small, and so exact."""

    def __init__(self, seed):
        self.random, self.is_shaped = random.Random(seed), seed % 3 == 2
        self.loops, self.buffers = [], ["a", "b", "c"]

    def pick(self, *choices):
        choice = self.random.choice(choices)
        return choice() if callable(choice) else choice

    def index(self):
        i, j = (self.pick(*self.loops, "0", "1") for _ in range(2))
        if self.random.random() < 0.06:
            return self.pick(f"{i} - 1", f"{i} + N", f"N // ({i} - 1)", f"{j} % {i}", f"{i} * M * N")
        return self.pick(i, j, f"({i} + {j}) % 3", f"{i} // 2", f"min({i}, {j})")

    def row(self, name):
        return f"{name}[{self.index()}]" if self.is_shaped else name

    def element(self, name=None):
        name = name or self.pick(*self.buffers)
        if self.is_shaped:
            return name + self.pick("[{}, {}]", "[{}][{}]", ".T[{}, {}]").format(self.index(), self.index())
        forms = "[{} * N + {}]", "[{}:][{}]", ".reshape(M, N)[{}, {}]", "[{}::2][{}]"
        return name + self.pick(*forms).format(self.index(), self.index())

    def vector(self):
        row = self.row(self.pick("a", "b"))
        return self.pick(
            f"simd.load({row}, {self.index()}, 3)",
            f"simd.gather({row}, {self.index()}, {self.pick(0, 1, 2, -1)}, 3)",
            lambda: f"simd.splat({self.element('a')}, 3)",
            lambda: f"({self.vector()} {self.pick('+', '-', '*')} {self.pick(self.vector, '2')})",
            lambda: f"simd.minimum({self.vector()}, simd.splat(1, 3))",
        )

    def number(self):
        x, y, row = self.element(), self.element("b"), self.row("a")
        return self.pick(
            x,
            f"{self.element('a')} * {y}",
            f"{x} - {y}",
            f"{x} / {self.pick('2', '0', '-4.0', '(' + y + ' - ' + y + ')')}",
            (
                f"{self.pick('1.0', '4', 'N')} / "
                f"{self.pick('2', '(M - 4)', '(N - 5.0)') if self.is_rare() else 2}"
            ),
            f"blend({x}, {self.pick('y=1', '2, y=' + y, 'bias=3, y=2')})",
            f"fetch({row}, {self.index()}{self.pick('', ', 2', ', step=1')})",
            f"sweep({row}[{self.index()} : 3]{self.pick('', ', by=2.0')})",
            f"{row}[{self.index()} : 4].sum()",
            f"float({self.element('a')}) * np.float32({y})",
            f"abs({x})",
            lambda: f"simd.lane_sum({self.vector()})",
        )

    def is_rare(self):
        return self.random.random() < 0.3

    def statement(self, depth):
        target = self.pick("c", *self.buffers[3:])
        lanes = self.row(target)
        span = f"{self.row(target)}[{self.pick('0:2', '1:3', '2:0:-1')}]"
        if depth < 2 and self.random.random() < 0.45:
            self.loops.append(name := "ij"[depth])
            head = self.pick(f"for {name} in range(3):", f"for {name} in range(2, -1, -1):")
            body = [line for _ in range(self.pick(1, 2)) for line in self.statement(depth + 1)]
            self.loops.pop()
            return [head, *("    " + line for line in body)]
        return self.pick(
            lambda: [f"{self.element(target)} {self.pick('=', '+=', '-=')} {self.number()}"],
            lambda: [f"{self.element(target)} = {self.number()}"],
            lambda: [f"if {self.element('a')} > 0:", f"    {self.element(target)} += {self.number()}"],
            lambda: [f"simd.store({lanes}, {self.index()}, {self.vector()})"],
            lambda: [f"simd.scatter({lanes}, 4, -2, {self.vector()})"],
            lambda: [f"{span} {self.pick('=', '+=')} {self.pick('2 * ', '')}{self.row('a')}[1:3]"],
            lambda: [f"{span} = 0"],
            lambda: [
                "try:",
                f"    {self.element(target)} = {self.element()}",
                "except Exception:",
                "    pass",
            ],
        )

    def kernel(self):
        shape = "(M, N)" if self.is_shaped else "M * N"
        made = self.pick(
            f"np.zeros({shape})", "b.copy()", "np.ones_like(a)", f"np.zeros({shape}, np.float64)"
        )
        lines = [f"t = {made if self.is_shaped or self.is_rare() else 'simd.scratch(a, M * N)'}"]
        lines += ["c[0, 0] = 1"] * self.is_shaped
        self.buffers.append("t")
        lines += [line for _ in range(3) for line in self.statement(0)]
        lines.append(f"{self.element('c')} += {self.element('t')}")
        return HELPERS + "def kernel(a, b, c, M, N):\n" + "".join(f"    {line}\n" for line in lines)


class TypedWriter(Writer):
    """Its kernels have two indices, and take a, b and c in any types. They widen what NumPy would wrap."""

    def __init__(self, seed):
        super().__init__(seed)
        self.is_shaped = True
        self.types = {name: self.pick(*TYPES) for name in "abct"}
        self.types["c"] = self.pick("float32", "float64", "int16", "int32", "int64")
        self.layouts = [self.pick(*LAYOUTS) for _ in "abc"]

    def index(self):
        """Mostly inside, since a kernel here has many accesses."""
        return super().index() if self.random.random() < 0.4 else self.pick("0", "1", *self.loops)

    def row(self, name):
        return name + self.pick("[{}]", "[{}, :]", "[:, {}]", ".T[{}]").format(self.index())

    def vector(self, dtype, depth=1):
        name = self.pick("a", "b", "t")
        loaded = self.pick("simd.load({}, {}, 3)", "simd.gather({}, {}, 0, 3)")
        plain = self.pick(
            f"simd.convert({loaded.format(self.row(name), self.index())}, np.{dtype})",
            f"simd.convert(simd.load({self.row(name)}, 0, 3), np.{dtype})",
            f"simd.splat(2, 3, np.{dtype})",
        )
        if depth == 0:
            return plain
        x, y = (self.vector(dtype, depth - 1) for _ in "xy")
        return self.pick(
            plain,
            f"({x} {self.pick('+', '-', '*')} {self.pick(y, '2')})",
            f"simd.{self.pick('minimum', 'maximum')}({x}, -{y})",
            f"simd.fma({x}, {plain}, {y})",
        )

    def number(self):
        x, y = (f"np.int32({self.element(name)})" for name in "ab")
        return self.pick(
            f"np.float64({self.element('t')})",
            f"{x} {self.pick('*', '-', '&', '//', '%')} {y}",
            f"np.int32(t[abs({x}) % 3, abs({y}) % 3])",
            f"np.int32(b[{x}, 0])",
            lambda: f"simd.lane_sum({self.vector(self.pick('float32', 'float64', 'int16', 'int64'))})",
        )

    def statement(self, depth):
        if depth < 2 and self.random.random() < 0.45:
            self.loops.append(name := "ij"[depth])
            body = [line for _ in range(self.pick(1, 2)) for line in self.statement(depth + 1)]
            self.loops.pop()
            return [f"for {name} in range(3):", *("    " + line for line in body)]
        return self.pick(
            lambda: [f"{self.element('c')} = {self.number()}"],
            lambda: [f"simd.store({self.row('c')}, 0, {self.vector(self.types['c'])})"],
            lambda: [f"simd.store({self.row('t')}, 0, simd.splat(2, 3, t.dtype))"],
        )

    def kernel(self):
        asked = self.types["t"]
        made = self.pick(
            f"np.zeros([M, N], np.{asked})",
            "np.ones((M, N))",
            f"np.zeros_like(b, np.{asked})",
            f"b.astype(np.{self.pick('int16', 'float32')})",
            f"np.asarray(b, np.{self.pick('int64', 'float64')})",
            f"np.{self.pick('ascontiguousarray', 'asfortranarray', 'asarray', 'copy')}(b)",
            f"np.{self.pick('ascontiguousarray', 'asfortranarray')}(b.T).T",
        )
        lines = [f"t = {made}", "c[0, 0] = 1"]
        lines += [line for _ in range(4) for line in self.statement(0)]
        return "def kernel(a, b, c, M, N):\n" + "".join(f"    {line}\n" for line in lines)

    def arguments(self, M, N, rng):
        matrices = []
        for name, layout in zip("abc", self.layouts, strict=True):
            least = 0 if self.types[name].startswith("u") or rng.random() < 0.7 else -3
            matrices.append(stored(rng.integers(least, 4, (M, N)).astype(self.types[name]), layout))
        return *matrices, M, N


def ending(run):
    try:
        return run()
    except ml.BoundsError as error:
        return "out of bounds", str(error), error.buffer, error.index, error.is_write, error.place
    except ZeroDivisionError:
        return "division by zero"


def values(budget, kernel, args, dtype=np.float32):
    memories = run_in(budget, kernel, *args, dtype=dtype).memories
    return repr([(memory.array + 0).tolist() for memory in memories])


def counts(budget, kernel, args, dtype=np.float32):
    result = simulated_in(budget, kernel, *args, cache=CACHE, dtype=dtype)
    return result, {(gap.kind, gap.place) for gap in result.left_out}


@pytest.mark.sample(every=7)
@pytest.mark.parametrize("seed", range(30))
def test_both_engines_agree(seed):
    text = Writer(seed).kernel()
    kernel, rng = typed(text), np.random.default_rng(seed)
    for M, N in (4, 5), (6, 7), (3, 3):
        args = *rng.integers(-3, 4, (3, M, N)), M, N
        for measure in values, counts:
            python, machine = (ending(lambda: measure(each, kernel, args)) for each in (PYTHON, MACHINE))  # noqa: B023
            assert python == machine, text


@pytest.mark.sample(every=10)
@pytest.mark.parametrize("seed", range(40))
def test_both_engines_agree_on_any_types_and_layouts(seed):
    writer = TypedWriter(seed)
    text = writer.kernel()
    kernel, rng = typed(text), np.random.default_rng(seed)
    for M, N in (4, 5), (6, 7), (3, 3):
        args = writer.arguments(M, N, rng)
        for measure in values, counts:
            python, machine = (
                ending(partial(measure, each, kernel, args, None)) for each in (PYTHON, MACHINE)
            )
            assert python == machine, (text, writer.types, writer.layouts)


# The ends of the slices are arguments, so that one build serves many of them.
SLICE_UPDATES = [
    "c[0, p:q] += a[1, r:s]",
    "c[0, p:q] -= c[0, r:s]",
    "c[p:q] += c[r:s]",
    "c[p:q, 1] *= c[1, r:s]",
    "c[:, p:q] += 2 * a[0, r:s]",
    "c[p:q, p:q] += c.T[r:s, r:s]",
    "c[0, p:q] += c[0, r:s][::-1]",
    "c[p:q] += c[r]",
    "c[0, p:q] = c[0, r:s]",
    "row = c[0, p:q]; row /= a[0, r:s]",
    "np.add(c[0, r:s], a[0, r:s], c[0, p:q])",
    "c[0, p:q] += a[:1, r:s]",
]


@pytest.mark.sample(every=6, start=1)
@pytest.mark.parametrize("update", SLICE_UPDATES)
def test_both_engines_agree_with_numpy_on_slices_that_overlap_or_do_not_fit(update):
    kernel = typed(f"def kernel(a, c, p, q, r, s):\n    c[0, 0] = a[0, 0]\n    {update}")
    a, c = 2.0 ** np.random.default_rng(0).integers(0, 4, (2, 4, 4)).astype(np.float32)

    def by_numpy(ends):
        kernel(a, result := c.copy(), *ends)
        return result

    def in_engine(plan, ends):
        return run_in(plan, kernel, a, c, *ends).memories[1].array

    def result_of(run, *args):
        try:
            return run(*args).tolist()
        except ValueError:
            return "does not fit"

    spans = [(0, 4), (0, 3), (1, 4), (0, 2), (2, 4), (1, 2), (2, 2)]
    for target, operand in itertools.product(spans, spans):
        ends = *target, *operand
        expected = result_of(by_numpy, ends)
        for plan in PYTHON, MACHINE:
            assert result_of(in_engine, plan, ends) == expected, (ends, plan)


def test_most_typed_kernels_run_to_their_end():
    writers = [TypedWriter(seed) for seed in range(40)]
    kernels = [typed(writer.kernel()) for writer in writers]
    arguments = [writer.arguments(6, 7, np.random.default_rng(0)) for writer in writers]
    endings = [ending(partial(values, PYTHON, *pair, None)) for pair in zip(kernels, arguments, strict=True)]
    assert sum(end[0] == "[" for end in endings) >= 20
    assert sum(isinstance(end, tuple) for end in endings) >= 3


def test_the_generated_kernels_end_in_every_way():
    args = *np.ones((3, 4, 5)), 4, 5
    endings = [ending(lambda: values(PYTHON, typed(Writer(seed).kernel()), args)) for seed in range(30)]  # noqa: B023
    assert sum(isinstance(end, tuple) for end in endings) >= 4
    assert sum(end == "division by zero" for end in endings) >= 1
    assert sum(end[0] == "[" for end in endings) >= 12
