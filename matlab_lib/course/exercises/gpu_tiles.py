"""Notebook 20: three broken tiled kernels, bank conflicts, and the tiled product from a blank page."""

from dataclasses import replace

from ...instruments.verbs import tasks
from ..judging import gpu_judge

# A few shapes, for a kernel that the reader has only repaired. Each size reaches past a tile of 32.
_FEW_SHAPES = [(1, 1, 1), (2, 3, 5), (5, 3, 37), (35, 5, 3), (3, 35, 5), (17, 19, 23)]

# In tiles of 8 it loads 128 sectors and stores 32. With no tiles it would load 640.
_repair = gpu_judge(replace(tasks.product, shapes=_FEW_SHAPES).within((16, 16, 16), sectors=160))
_with_bt = replace(tasks.product_bt, shapes=_FEW_SHAPES)

JUDGES = {
    "first-broken-tile": _repair,
    "second-broken-tile": _repair,
    "third-broken-tile": _repair,
    "no-conflicts": gpu_judge(_with_bt.within((32, 32, 32), sectors=3 * 128, bank_conflicts=0)),
    # Tiles of 16 load 1,024 sectors, and store 256.
    "shared-tiles": gpu_judge(tasks.product.within((32, 64, 32), sectors=1_280)),
}
