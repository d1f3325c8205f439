"""The GPU streams of PyTorch and CuPy. Neither is imported unless the program has done so."""

import operator
import sys
from types import ModuleType
from typing import Any

# The driver's handle, and whatever keeps the stream alive.
Described = tuple[int, Any]


def _torch() -> ModuleType | None:
    torch = sys.modules.get("torch")
    return torch if torch is not None and torch.cuda.is_initialized() else None


def current(gpu: int | None) -> Described:
    """Give the stream that either library has made current, or else the default stream."""
    if (torch := _torch()) is not None:
        stream = torch.cuda.current_stream(gpu)
        if stream.cuda_stream:
            return stream.cuda_stream, stream
    if (cupy := sys.modules.get("cupy")) is not None:
        return describe(cupy.cuda.get_current_stream())
    return 0, None


def describe(stream: Any) -> Described:
    """Take a stream of either library, or the driver's handle."""
    for name in ("cuda_stream", "ptr"):
        if hasattr(stream, name):
            return getattr(stream, name), stream
    return operator.index(stream), None


def make_device_current() -> None:
    """Have the driver agree with PyTorch on this thread's device, so that symheap takes that."""
    if (torch := _torch()) is not None:
        torch.cuda.synchronize()
