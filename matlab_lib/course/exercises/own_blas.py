"""Notebook 15: five steps, each of which keeps the budgets of those before it."""

from dataclasses import replace

from ...cache import Cache
from ...instruments.verbs import tasks
from ..judging import kernel_judge
from ..load_balance import balanced

L1 = Cache(32 * 1024, 64, 8)


def _with_tile_budget(task: tasks.Task) -> tasks.Task:
    # Seven loads for each k of each of the 32 tiles, then room to load c, and to pack b element by element.
    return task.within((192, 16, 20), loads=32 * 7 * 20 + 192 + 16 * 20, scalar_multiplies=0)


_whole_tiles = [(6, 16, 1), (6, 16, 2), (12, 16, 3), (6, 32, 3), (18, 48, 37), (24, 64, 300)]
_tile = _with_tile_budget(replace(tasks.product, shapes=_whole_tiles))
# Whole tiles cover 12 x 32 of this c, and only the rest may be done in scalars.
_edges = _with_tile_budget(tasks.product).within((13, 35, 10), scalar_multiplies=(13 * 35 - 12 * 32) * 10)
# The budgets of misses leave room to make a sliver in each iteration, which the model puts at a new address.
_sliver = _edges.within((24, 1024, 16), misses=4_000, cache=L1)
_blocks = _sliver.within((30, 16, 1000), misses=5_000, cache=L1)

JUDGES = {
    "own-tile": kernel_judge(_tile),
    "own-edges": kernel_judge(_edges),
    "own-sliver": kernel_judge(_sliver),
    "own-blocks": kernel_judge(_blocks),
    "own-threads": kernel_judge(_blocks, balanced(_blocks, (24, 64, 8), max_fraction=0.3)),
}
