"""Symmetric memory, one-sided communication and collectives for NumPy, PyTorch and CuPy."""

from symheap._native import VERSION, Cmp, Error, Handle, Lock, Signal, Sym, World, dtypes, unique_id
from symheap._start import start, world

__version__ = VERSION

__all__ = [
    "Cmp",
    "Error",
    "Handle",
    "Lock",
    "Signal",
    "Sym",
    "World",
    "dtypes",
    "start",
    "unique_id",
    "world",
]
