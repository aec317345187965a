"""With only the import changed, every kernel of the GPU notebooks compiles for a real GPU."""

import ast
import inspect
import re
from types import SimpleNamespace

import pytest
from cells import BOOKS, code, run

pytestmark = pytest.mark.ptx

# The functions that make kernels, and what each notebook calls them with.
FACTORIES = {"tiled": (8, 16, 32), "through_a_tile": (32, 33), "in_registers": (1, 8)}


@pytest.mark.parametrize("book", ["19_gpu_warps", "20_gpu_tiles"])
def test_every_kernel_compiles_to_ptx(book, monkeypatch):
    from numba import cuda, float32, int64

    # Compiling a device function asks the driver what GPU there is.
    gpu = SimpleNamespace(compute_capability=(7, 5))
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: gpu)

    names, kernels = {"__name__": "__main__"}, []
    for cell in code(BOOKS[book]):
        source = cell.source.replace("from matlab_lib import cuda", "from numba import cuda")
        for node in ast.parse(source).body:
            if re.match(r"@cuda|def |import |from |[A-Z]{2,} = ", text := ast.unparse(node)):
                run(text, names)
            if "@cuda.jit\n" in text:
                made = names[node.name]
                kernels += [made] if node.decorator_list else map(made, FACTORIES[node.name])
    assert names["cuda"] is cuda and len(kernels) >= 8

    for kernel in kernels:
        source = inspect.getsource(kernel.py_func)
        types = []
        for name in inspect.signature(kernel.py_func).parameters:
            is_matrix = name[0].isupper() or re.search(rf"\b{name}\[[^]]*,", source)
            is_array = is_matrix or f"{name}[" in source or f"({name}," in source.partition(":")[2]
            types.append(float32[:, ::1] if is_matrix else float32[::1] if is_array else int64)
        ptx, _ = cuda.compile_ptx(kernel.py_func, tuple(types), cc=(7, 5))
        assert ".entry" in ptx and ("bar" in ptx) >= ("syncthreads" in source)
        assert not re.search(r"\b(add|mul|fma)\S*\.f64", ptx), f"{kernel.py_func.__name__} works in float64"
