"""A cache model that shares no code with the library's. It takes each address from NumPy's own strides."""

from collections import Counter


class Watched:
    """A matrix that logs the address of each element that is indexed, in bytes from `start`."""

    def __init__(self, name, array, start, log):
        self.name, self.array, self.start, self.log = name, array, start, log
        self.shape = array.shape

    def __len__(self):
        return len(self.array)

    def __getitem__(self, index):
        index = index if isinstance(index, tuple) else (index,)
        offset = sum(int(at) * stride for at, stride in zip(index, self.array.strides, strict=True))
        self.log.append((self.name, self.start + offset))
        return self.array[index]

    def __setitem__(self, index, value):
        self[index]


def addresses(kernel, arrays, line_bytes):
    """Each access as (name, address). The arrays lie in order, each starting on a cache line."""
    log, watched, start = [], [], 0
    for name, array in arrays.items():
        watched.append(Watched(name, array, start, log))
        last = sum((size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True))
        start += (last // line_bytes + 1) * line_bytes
    kernel(*watched)
    return log


def misses(kernel, arrays, size_bytes, line_bytes, ways):
    """By buffer, with the least recently used line evicted."""
    sets = [[] for _ in range(size_bytes // line_bytes // ways)]
    missed = Counter(dict.fromkeys(arrays, 0))
    for name, address in addresses(kernel, arrays, line_bytes):
        line = address // line_bytes
        resident = sets[line % len(sets)]
        if line in resident:
            resident.remove(line)
        else:
            missed[name] += 1
        resident.append(line)
        del resident[:-ways]
    return dict(missed)
