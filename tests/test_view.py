"""View, held to NumPy."""

from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices
from numpy.lib.stride_tricks import as_strided

import matlab_lib as ml
from matlab_lib.display.drawing import WIDTH
from matlab_lib.display.view import draw_view


def twin(view):
    """The NumPy array with the same buffer, shape, strides and offset."""
    strides = [stride * view.buffer.itemsize for stride in view.strides]
    return as_strided(view.buffer[view.offset :], view.shape, strides)


def laid_out(shape, strides):
    reach = [max(size - 1, 0) * stride for size, stride in zip(shape, strides, strict=True)]
    offset = 1 - sum(step for step in reach if step < 0)
    return ml.View(np.arange(sum(map(abs, reach)) + 3), shape, strides, offset)


@st.composite
def views(draw):
    """Often an axis continues the next one evenly, since random strides seldom allow a free reshape."""
    shape = draw(st.lists(st.sampled_from([2, 3, 4, 6, 1, 2, 3, 4, 1, 0]), max_size=4))
    strides, even = [], 1
    for size in reversed(shape):
        strides.insert(0, draw(st.just(even) | st.integers(-7, 7)))
        even = strides[0] * size
    return laid_out(shape, strides)


def shapes_of(size, rank):
    if rank == 0:
        return [()] * (size == 1)
    firsts = [n for n in range(1, size + 1) if size % n == 0]
    return [(n, *rest) for n in firsts for rest in shapes_of(size // n, rank - 1)]


def assert_same(view, array):
    assert view.shape == array.shape
    assert np.array_equal(view.to_numpy(), array)
    assert view.is_contiguous == array.flags.c_contiguous
    for size, ours, theirs in zip(view.shape, view.strides, array.strides, strict=True):
        assert size == 1 or view.size == 0 or ours * array.itemsize == theirs


@pytest.fixture
def Z():
    return ml.View(np.arange(24), (4, 6))


@settings(max_examples=250)
@given(views())
def test_reshape_is_free_exactly_when_numpys_is(view):
    array = twin(view)
    targets = [shape for rank in range(4) for shape in shapes_of(view.size, rank)]
    for shape in [view.shape, *(targets if view.size else [(0,), (3, 0), (0, 1, 5)])]:
        ours, theirs = view.reshape(shape), array.reshape(shape)
        is_free = theirs.ctypes.data == array.ctypes.data
        assert (ours.buffer is view.buffer) == is_free == (view.why_copy(shape) is None)
        assert_same(ours, theirs)


@settings(max_examples=200)
@given(views(), st.data())
def test_indexing_and_writing_agree_with_numpy(view, data):
    index = data.draw(basic_indices(view.shape, allow_newaxis=True))
    ours, theirs = view[index], twin(view)[index]
    if isinstance(theirs, np.ndarray):
        assert ours.buffer is view.buffer
        assert_same(ours, theirs)
    else:
        assert ours == theirs
    other = ml.View(view.buffer.copy(), view.shape, view.strides, view.offset)
    view[index] = twin(other)[index] = -1
    assert np.array_equal(view.buffer, other.buffer)


@given(views(), st.data())
def test_transposes_and_broadcasts_agree_with_numpy(view, data):
    axes = data.draw(st.permutations(range(-len(view.shape), 0)))
    wider = (2, *(3 if size == 1 else size for size in view.shape))
    for ours, theirs in [
        (view.T, twin(view).T),
        (view.transpose(axes), twin(view).transpose(axes)),
        (view.broadcast_to(wider), np.broadcast_to(twin(view), wider)),
    ]:
        assert ours.buffer is view.buffer
        assert_same(ours, theirs)


@given(st.lists(st.tuples(st.integers(1, 3), st.integers(-4, 4)), max_size=3), st.integers(-2, 13))
def test_a_view_is_refused_exactly_when_an_element_is_outside(axes, offset):
    shape, strides = [size for size, _ in axes], [stride for _, stride in axes]
    offsets = [offset + int(np.dot(index, strides)) for index in np.ndindex(*shape)]
    if all(0 <= n < 12 for n in offsets):
        assert ml.View(range(12), shape, strides, offset).to_numpy().ravel().tolist() == offsets
    else:
        with pytest.raises(ml.BoundsError, match="buffer has 12 elements"):
            ml.View(range(12), shape, strides, offset)


def test_reshape_takes_minus_one_and_loose_sizes(Z):
    assert Z.reshape(2, -1).shape == Z.reshape([-1, 12]).shape == (2, 12)
    assert Z[:0].reshape(-1, 3).shape == (0, 3)
    assert Z[1:2, 2:3].reshape(()).to_numpy() == 8


def test_reshape_says_why_it_copies(Z):
    assert "axis 0 is 6, not 4 * 1 = 4, so there is a seam after every 4 " in Z[:, :4].why_copy(16)
    with pytest.raises(ml.ShapeError, match="without a copy.*seam"):
        Z.T.reshape(24, copy=False)
    assert Z.reshape(24, copy=False).buffer is Z.buffer
    assert not np.shares_memory(Z.reshape(24, copy=True).buffer, Z.buffer)


@pytest.mark.parametrize("make", [list, np.array])
def test_writes_show_through_and_copies_keep_still(make):
    buffer = make(range(6))
    view = ml.View(buffer, (2, 3))
    snapshot, array = view.copy(), view.to_numpy()
    view.T[2, 0] = 99
    view[1] = view[1, ::-1]
    assert view.buffer is buffer
    assert list(buffer) == [0, 1, 99, 5, 4, 3]
    assert snapshot.to_numpy().tolist() == array.tolist() == [[0, 1, 2], [3, 4, 5]]


def test_a_view_behaves_as_a_sequence_and_as_an_array(Z):
    assert [list(row) for row in Z[:2, :2]] == [[0, 1], [6, 7]]
    assert np.array_equal(np.asarray(Z.T), twin(Z).T)


@pytest.mark.parametrize(
    ("action", "error", "words"),
    [
        (lambda Z: Z.reshape(5, 5), ml.ShapeError, "24 elements are not 25"),
        (lambda Z: Z.reshape(5, -1), ml.ShapeError, "in place of -1"),
        (lambda Z: Z[:0].reshape(0, -1), ml.ShapeError, "in place of -1"),
        (lambda Z: Z.reshape(-1, -1), ml.ShapeError, "only once"),
        (lambda Z: Z.reshape(-4, -6), ml.ShapeError, "negative"),
        (lambda Z: Z.reshape(2.0, 12), TypeError, "whole numbers"),
        (lambda Z: Z.transpose(0, 0), ml.ShapeError, "each axis"),
        (lambda Z: Z.broadcast_to((8, 6)), ml.ShapeError, "cannot broadcast"),
        (lambda Z: Z[4], ml.BoundsError, r"index 4 is outside axis 0 of shape \(4, 6\)"),
        (lambda Z: Z[0, -7], ml.BoundsError, "axis 1"),
        (lambda Z: Z[0, 0, 0], IndexError, "too many"),
        (lambda Z: Z[[0, 1]], TypeError, "indexed by"),
        (lambda Z: Z[::0], ValueError, "zero"),
        (lambda Z: Z.__setitem__(0, [1, 2]), ml.ShapeError, "cannot write"),
        (lambda Z: ml.View(np.zeros(1, np.int8), 1).__setitem__(0, 300), OverflowError, "300"),
        (lambda Z: Z.broadcast_to((10**9, 4, 6)).copy(), ml.LimitError, "copies or writes"),
        (lambda Z: ml.View(Z.buffer, (5, 5), (5, 1)), ml.BoundsError, r"\[4, 4\] would be buffer\[24\]"),
        (lambda Z: ml.View(Z.buffer, (5, 5)), ml.ShapeError, "25 elements"),
        (lambda Z: ml.View(Z.buffer, 0, offset=25), ml.BoundsError, "offset is 25"),
        (lambda Z: ml.View(Z.buffer, (4, 6), (1,)), ml.ShapeError, "one stride for each axis"),
        (lambda Z: ml.View(Z.buffer, [1] * 65), ml.LimitError, "64 axes"),
        (lambda Z: ml.View(Z.buffer, 2, offset=0.5), TypeError, "offset"),
        (lambda Z: ml.View([[1, 2], [3, 4]], 4), ml.ShapeError, "flat"),
        (lambda Z: ml.View(["<b>"], 1), TypeError, "real numbers"),
    ],
)
def test_mistakes_are_named(Z, action, error, words):
    with pytest.raises(error, match=words):
        action(Z)


def drawn(view, tag):
    return ElementTree.fromstring(draw_view(view).svg()).findall(f"{{*}}{tag}")


def test_the_picture_puts_each_mark_over_its_own_slot():
    view = ml.View([100 + n for n in range(12)], (2, 3), (1, -4), 9)
    slots = {label.get("x"): label.text for label in drawn(view, "text")[-24:] if len(label.text) == 3}
    marked = [slots[f"{float(mark.get('cx')):g}"] for mark in drawn(view, "circle")]
    assert marked == ["109", "105", "101", "110", "106", "102"]


@given(views())
def test_any_view_is_drawn_inside_its_picture(view):
    picture = draw_view(view)
    assert picture.summary == repr(view)
    for label in drawn(view, "text"):
        assert 0 <= float(label.get("x")) <= WIDTH
        assert 0 <= float(label.get("y")) <= picture.height


@pytest.mark.parametrize("shape", [(1000, 1000), (10**6,), (10,) * 6])
def test_a_big_view_has_a_small_picture(shape):
    whole = ml.View(np.arange(10**6), shape)
    for view in (whole, whole.T, whole.broadcast_to((10**12, *shape))):
        assert len(view._repr_html_()) < 60_000
        assert f"of the view's {view.size:,} elements" in draw_view(view).body
