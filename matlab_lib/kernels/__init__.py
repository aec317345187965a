"""The algorithms that the course teaches, as plain Python functions of flat buffers and sizes."""

from .blis import block_sizes, packed
from .orders import ijk, ikj, jik, jki, kij, kji
from .registers import register_tile
from .shapes import matrix_times_vector, small, vector_times_matrix
from .structured import back_substitution, forward_substitution, scale_columns, scale_rows
from .tiles import tiled
from .transposes import transpose_blocked, transpose_gather, transpose_packed, transpose_scatter
from .vectors import lanes

__all__ = [
    "back_substitution",
    "block_sizes",
    "forward_substitution",
    "ijk",
    "ikj",
    "jik",
    "jki",
    "kij",
    "kji",
    "lanes",
    "matrix_times_vector",
    "packed",
    "register_tile",
    "scale_columns",
    "scale_rows",
    "small",
    "tiled",
    "transpose_blocked",
    "transpose_gather",
    "transpose_packed",
    "transpose_scatter",
    "vector_times_matrix",
]
