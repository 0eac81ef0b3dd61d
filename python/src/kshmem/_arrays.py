"""Symmetric arrays: allocation, views, and export to other libraries."""

from __future__ import annotations

import math
import mmap
import operator
import re
import sys
import weakref
from collections.abc import Sequence
from typing import Any

from . import _core
from ._frameworks import TYPE_OF_DTYPE
from ._names import AnyArray

_DLPACK_CPU = 1


class _Export:
    """Lives as long as another library's view of the memory."""

    def __init__(self, array: Array) -> None:
        self.start, self.end = array.data_ptr(), array.data_ptr() + array.nbytes
        self.serial = _core.serial()


_host_exports: weakref.WeakSet[_Export] = weakref.WeakSet()


def viewed_pages() -> list[tuple[int, int]]:
    """The runs of host pages that other libraries' arrays point to, as addresses and lengths."""
    runs: list[list[int]] = []
    for start, end in sorted((one.start, one.end) for one in _host_exports if one.serial == _core.serial()):
        start, end = start - start % mmap.PAGESIZE, end + -end % mmap.PAGESIZE
        if runs and start <= runs[-1][1]:
            runs[-1][1] = max(runs[-1][1], end)
        else:
            runs.append([start, end])
    return [(start, end - start) for start, end in runs]


class Array(_core.Region):
    """Contiguous symmetric memory with a shape and a dtype, from `empty`, `zeros` or `peer`.

    It does no arithmetic. Hand it to `torch.from_dlpack`, `cupy.from_dlpack`, `jax.numpy.from_dlpack` or
    `numpy.asarray`, none of which copies it. Calls take those views as they take the array.
    """

    def __init__(self, within: _core.Region, offset: int, shape: tuple[int, ...], type_number: int) -> None:
        super().__init__(within, offset, math.prod(shape), type_number)
        self._shape = shape

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return math.prod(self._shape)

    @property
    def dtype(self) -> str:
        return _core.TYPES[self._type][0]

    @property
    def itemsize(self) -> int:
        return _core.TYPES[self._type][1]

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def device(self) -> str:
        """The heap that holds it: "cpu" or "gpu"."""
        return "gpu" if self._on_gpu else "cpu"

    def data_ptr(self) -> int:
        return self._address

    def reshape(self, *shape: int | Sequence[int]) -> Array:
        """A view with another shape, in which one length may be -1."""
        lengths = list(_lengths(shape[0] if len(shape) == 1 else shape))
        if lengths.count(-1) == 1 and (rest := -math.prod(lengths)) > 0:
            lengths[lengths.index(-1)] = self.size // rest
        if math.prod(lengths) != self.size or min(lengths, default=0) < 0:
            raise ValueError(f"an array of shape {self._shape} cannot take the shape {shape}")
        return Array(self, 0, tuple(lengths), self._type)

    def __getitem__(self, index: int | slice | tuple[int | slice, ...]) -> Array:
        """A view that is contiguous: integers, and then at most one slice."""
        indices = index if isinstance(index, tuple) else (index,)
        if len(indices) > self.ndim:
            raise IndexError(f"too many indices for an array of shape {self._shape}")
        shape, offset = self._shape, 0
        for place, one in enumerate(indices, 1):
            length, shape = shape[0], shape[1:]
            if isinstance(one, slice):
                first, stop, step = one.indices(length)
                if step != 1 or place != len(indices):
                    raise ValueError("the view would not be contiguous; use integers, and then one slice with no step")
                offset += first * math.prod(shape)
                shape = (max(0, stop - first), *shape)
            elif -length <= operator.index(one) < length:
                offset += operator.index(one) % length * math.prod(shape)
            else:
                raise IndexError(f"index {one} is out of range for a length of {length}")
        return Array(self, offset * self.itemsize, shape, self._type)

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("an array with no dimensions has no length")
        return self._shape[0]

    def __eq__(self, other: object) -> bool:
        # Otherwise a loop that polls `flags[0] == 1` would never end.
        if isinstance(other, (int, float)):
            raise TypeError("a kshmem.Array has no values to compare; use kshmem.test, or a framework's view")
        return self is other

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"kshmem.Array(shape={self._shape}, dtype={self.dtype!r}, device={self.device!r})"

    def _exported(self) -> Any:
        owner = _Export(self)
        if self._dlpack_device()[0] == _DLPACK_CPU:
            _host_exports.add(owner)
        return self._export(self._shape, owner)

    def __dlpack__(self, **options: object) -> Any:
        return self._exported().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._dlpack_device()

    def __array__(self, dtype: object = None, copy: bool | None = None) -> Any:
        if self._dlpack_device()[0] != _DLPACK_CPU:
            raise TypeError("NumPy cannot view an array on the GPU; use kshmem.get to copy it")
        if self.dtype.startswith(("bfloat", "float8")):
            raise TypeError(f"NumPy has no dtype {self.dtype}")
        view = sys.modules["numpy"].asarray(memoryview(self._exported()), dtype)
        return view.copy() if copy else view

    @property
    def __cuda_array_interface__(self) -> dict[str, object]:
        if self._dlpack_device()[0] == _DLPACK_CPU or self.dtype.startswith(("bfloat", "float8")):
            raise AttributeError("__cuda_array_interface__")
        typestr = f"<{self.dtype[0]}{self.itemsize}"
        return {"version": 3, "shape": self._shape, "typestr": typestr, "data": (self.data_ptr(), False)}


def _lengths(shape: Any) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, shape)) if isinstance(shape, Sequence) else (operator.index(shape),)
    except TypeError:
        raise TypeError(f"{shape!r} is no shape; use an integer or a tuple of them") from None


def _allocate(shape: int | Sequence[int], dtype: object, device: object, zeroed: bool) -> Array:
    lengths, type_number = _lengths(shape), TYPE_OF_DTYPE[dtype]
    if min(lengths, default=0) < 0:
        raise ValueError(f"the shape {shape!r} has a negative length")
    if math.prod(max(1, length) for length in lengths) * _core.TYPES[type_number][1] > sys.maxsize:
        raise MemoryError(f"no machine has room for an array of shape {shape!r}")
    place = re.fullmatch(r"cpu(?::0)?|(gpu|cuda|hip)(?::(\d{1,4}))?", str(device).strip().lower())
    if not place:
        raise ValueError(f'{device!r} is no device that kshmem knows; use "cpu" or "gpu"')
    region = _core.allocate(math.prod(lengths), type_number, bool(place[1]), int(place[2] or -1), zeroed)
    return Array(region, 0, lengths, type_number)


def empty(shape: int | Sequence[int], dtype: object = "float32", device: object = "cpu") -> Array:
    """Collective. Allocates an array on every PE, which stays until `free` or `finalize`.

    `dtype` is a name, or a dtype of NumPy, PyTorch or JAX. `device` is "cpu" for the host heap. For the GPU heap it is
    "gpu", "cuda", "cuda:N" or such a `torch.device`.
    """
    return _allocate(shape, dtype, device, zeroed=False)


def zeros(shape: int | Sequence[int], dtype: object = "float32", device: object = "cpu") -> Array:
    """Collective. As `empty`, and every PE's copy is zero before any PE returns."""
    return _allocate(shape, dtype, device, zeroed=True)


def free(array: AnyArray) -> None:
    """Collective. Frees a whole array, given itself or a view of all of it. No view may be used afterwards."""
    _core.free(array)


def peer(array: AnyArray, pe: int) -> Array | None:
    """A view of that PE's copy of a symmetric array, for loads and stores. None if its memory is not mapped here."""
    region = _core.peer(array, pe)
    return None if region is None else Array(region, 0, tuple(array.shape), region._type)


def is_symmetric(array: AnyArray) -> bool:
    """Whether a contiguous array lies in this PE's symmetric memory."""
    return _core.is_symmetric(array)
