"""The word that shares a loop among threads."""

MODELLED_THREADS = 4  # the player and `profile` show this many, so that they say the same on every computer

# Why a parallel loop cannot be cleared of races, though no two turns were seen to touch one element.
CARRIES = (
    "{0} can be carried from one turn to the next, and is not just a sum. "
    "Give {0} its value at the start of each turn."
)
CHANGES = (
    "It changes {0}, which all the turns share, and races can be looked for only in a kernel's own arrays "
    "of floats. Make {0} inside the loop, or with np.zeros or simd.scratch."
)


def prange(*bounds: int) -> range:
    """A `range` whose turns may run at the same time. Each thread takes one stretch of them.

    No turn may write what another touches. In a nest of them, only the outermost is shared.
    """
    return range(*bounds)


def is_prange(value: object) -> bool:
    """Numba's means the same."""
    return value is prange or (
        isinstance(value, type) and (value.__module__[:6], value.__name__) == ("numba.", "prange")
    )
