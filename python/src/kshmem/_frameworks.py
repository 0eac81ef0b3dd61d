"""What the compiled module asks about PyTorch, CuPy and JAX. None of them is ever imported from here."""

from __future__ import annotations

import operator
import sys
from typing import Any

from . import _core

# As in native/operand.hpp.
KSHMEM, TORCH, CUPY, JAX, OTHER = range(5)


class _FrameworkOfClass(dict[type, int]):
    def __missing__(self, cls: type) -> int:
        known = {("torch", "Tensor"): TORCH, ("cupy", "ndarray"): CUPY, ("jax", "Array"): JAX}
        names = [(base.__module__.partition(".")[0], base.__name__) for base in cls.__mro__]
        found = JAX if names[0][0] == "jaxlib" else next((known[name] for name in names if name in known), OTHER)
        return self.setdefault(cls, found)


class _TypeOfDtype(dict[Any, int]):
    def __missing__(self, dtype: object) -> int:
        name = dtype.__name__ if isinstance(dtype, type) else str(dtype).removeprefix("torch.")
        name = {"int": "int64", "float": "float64", "complex": "complex128", "bool_": "bool"}.get(name, name)
        names = [known for known, _ in _core.TYPES]
        if name not in names:
            raise TypeError(f"kshmem has no dtype {dtype!r}; use one of {', '.join(names)}")
        return self.setdefault(dtype, names.index(name))


FRAMEWORK_OF_CLASS = _FrameworkOfClass()
TYPE_OF_DTYPE = _TypeOfDtype()


def _torch_on_gpu() -> Any:
    torch = sys.modules.get("torch")
    return torch if torch is not None and torch.cuda.is_initialized() else None


def current_stream(framework: int, device: int) -> int:
    """For an array of neither framework it is PyTorch's, unless that is the default stream and CuPy's is not."""
    stream = 0
    if framework != CUPY and (torch := _torch_on_gpu()):
        # torch.cuda.current_stream makes an object, which takes microseconds.
        stream = torch._C._cuda_getCurrentRawStream(device)
    if framework != TORCH and stream == 0 and (cupy := sys.modules.get("cupy")):
        stream = cupy.cuda.get_current_stream(device).ptr
    return stream


def await_current_stream(framework: int, device: int) -> None:
    """For a PE with no GPU heap, on which kshmem can put nothing on a stream."""
    if framework == TORCH:
        sys.modules["torch"].cuda.current_stream(device).synchronize()
    elif framework == CUPY:
        sys.modules["cupy"].cuda.get_current_stream(device).synchronize()


def is_capturing() -> bool:
    if (torch := _torch_on_gpu()) and torch.cuda.is_current_stream_capturing():
        return True
    cupy = sys.modules.get("cupy")
    # CuPy cannot ask HIP.
    return cupy is not None and not cupy.cuda.runtime.is_hip and cupy.cuda.get_current_stream().is_capturing()


def handle_of_stream(stream: Any) -> int:
    if hasattr(stream, "__cuda_stream__"):
        protocol = stream.__cuda_stream__
        stream = (protocol() if callable(protocol) else protocol)[1]
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if isinstance(handle, bool) or not hasattr(handle, "__index__") or operator.index(handle) < 0:
        raise TypeError(f'{stream!r} is no stream; pass one of PyTorch or CuPy, its handle, "current" or None')
    return operator.index(handle)
