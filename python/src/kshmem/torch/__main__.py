"""Compiles the part that depends on the installed PyTorch ahead of its first use, and prints where it is kept."""

from ._compiled import build

print(build())
