"""Why a parallel loop cannot be cleared of races, though no two iterations were seen to touch one element."""

CARRIES = (
    "{0} can be carried from one turn to the next, and is not just a sum. "
    "Give {0} its value at the start of each turn."
)


CHANGES = (
    "It changes {0}, which all the turns share, and races can be looked for only in a kernel's own arrays "
    "of floats. Make {0} inside the loop, or with np.zeros or simd.scratch."
)
