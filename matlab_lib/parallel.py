"""The word that shares a loop among threads."""

MODELLED_THREADS = 4  # the player and `profile` show this many, so that they say the same on every computer
MAX_THREADS = 256
TERMS_PER_THREAD = 6_000_000  # with less to do than this, waking a thread costs more than it saves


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
