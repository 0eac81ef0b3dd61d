"""Turns a call in a kernel into one of the bitcode, or under Triton's interpreter into the host's of the same name."""

from __future__ import annotations

import ctypes
import importlib
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import triton  # type: ignore[import-untyped]
import triton.language as tl  # type: ignore[import-untyped]

import kshmem
from kshmem._modules import library

Value = Any  # a scalar of Triton's, or a constant
_Function = TypeVar("_Function", bound=Callable[..., Value])

_TYPE_NAMES = {"fp16": "half", "bf16": "bfloat16", "fp32": "float", "fp64": "double"}


def builtin(function: _Function) -> _Function:
    """Triton passes such a function `_semantic`, with which it builds the kernel."""
    return function if triton.knobs.runtime.interpret else cast(_Function, tl.core.builtin(function))


def constant(value: Value) -> Any:
    return value.value if isinstance(value, tl.constexpr) else value


class Call:
    """Checks and converts the arguments of one call. A kernel's arguments are known here only by their types."""

    def __init__(self, name: str, semantic: Value) -> None:
        self._name = name
        self._interpreted = semantic is None
        self._semantic = semantic or importlib.import_module("triton.runtime.interpreter").interpreter_semantic

    def _scalar(self, value: Value) -> Value:
        scalar = self._semantic.to_tensor(constant(value))
        if scalar.type.is_block():
            raise TypeError(f"{self._name} is made once by the program, so it takes scalars, not {scalar.type}")
        return scalar

    def element(self, *pointers: Value) -> Value:
        """The one type that they point to."""
        types = [self._scalar(pointer).type for pointer in pointers]
        if not all(one.is_ptr() and one.element_ty == types[0].element_ty for one in types):
            raise TypeError(f"{self._name} takes pointers to one type, not {' and '.join(map(str, types))}")
        return types[0].element_ty

    def type_name(self, element: Value, pattern: str, which: str) -> str:
        """As the library's calls spell it."""
        if not re.fullmatch(pattern, element.name):
            raise TypeError(f"{self._name} takes pointers to {which}, not to {element}")
        return str(_TYPE_NAMES.get(element.name, element.name))

    def address(self, pointer: Value) -> Value:
        self.element(pointer)
        return self._semantic.cast(pointer, tl.int64)

    def number(self, value: Value, dtype: Value = tl.int32) -> Value:
        scalar = self._scalar(value)
        if scalar.dtype.is_ptr() or (dtype.is_int() and not scalar.dtype.is_int()):
            raise TypeError(f"{self._name} has been given {scalar.dtype} where it takes {dtype}")
        if isinstance(constant(value), float):
            return self._semantic.scalar_constant(constant(value), dtype)  # not rounded to float32 first
        return self._semantic.cast(scalar, dtype)

    def bytes(self, count: Value, *pointers: Value) -> Value:
        size = max(1, self.element(*pointers).primitive_bitwidth // 8)
        return self._semantic.mul(self.number(count, tl.int64), self.number(size, tl.int64), False)

    def choice(self, what: str, value: Value, choices: Sequence[str]) -> str:
        if not isinstance(chosen := constant(value), str) or chosen not in choices:
            raise ValueError(f"{self._name}: {what} must be a constant, and one of {', '.join(choices)}")
        return chosen

    def make(self, symbol: str, *arguments: Value, result: Value = None, pure: bool = False) -> Value:
        # Triton has no calls without a result. LLVM mends the declaration, and those of pointers, when it links.
        declared = tl.int32 if result is None else tl.int64 if result.is_ptr() else result
        if self._interpreted:
            value = self._on_host(symbol, arguments, declared)
        else:
            signatures = {tuple(argument.dtype for argument in arguments): (symbol, declared)}
            value = tl.core.extern_elementwise("", "", list(arguments), signatures, pure, _semantic=self._semantic)
        return None if result is None else self._semantic.cast(value, result)

    def _on_host(self, symbol: str, arguments: tuple[Value, ...], result: Value) -> Value:
        if not kshmem.is_initialized():
            raise RuntimeError("call kshmem.init() before the first Triton kernel that makes device calls")
        name = re.sub(r"^nvshmemx(.*)_block$", r"nvshmem\1", symbol.removesuffix("_once"))
        call = ctypes.CFUNCTYPE(*(_c_type(dtype) for dtype in (result, *(one.dtype for one in arguments))))
        value = call((name, library()))(*(one.handle.data.item() for one in arguments))
        return self._semantic.scalar_constant(value, result)


def _c_type(dtype: Value) -> Any:
    return getattr(ctypes, f"c_{_TYPE_NAMES.get(dtype.name, dtype.name)}")
