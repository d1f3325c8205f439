"""Takes a GPU's tensors through the device heap, as a stream's collectives need."""

from collections.abc import Callable
from typing import Any

import torch
from torch.utils.dlpack import from_dlpack

from symheap import World

# A collective of a team, on its destination and its source.
Collective = Callable[[Any, Any], object]

_HALF = 32 << 20


class Staging:
    """One buffer for all groups. Once a collective has ended here, no peer uses the buffer."""

    def __init__(self, world: World, device: torch.device) -> None:
        """Allocate the buffer, which is collective over the world."""
        with torch.cuda.device(device):
            self._buffer = world.alloc(2 * _HALF, "uint8", heap="device")
        self._bytes = from_dlpack(self._buffer)
        self._stream = torch.cuda.current_stream(self._bytes.device)

    def run(self, collective: Collective, dest: torch.Tensor, source: torch.Tensor) -> None:
        """Enqueue `collective` on the current stream. Each tensor has a row for each part."""
        stream = torch.cuda.current_stream(self._bytes.device)
        if stream != self._stream and not torch.cuda.is_current_stream_capturing():
            stream.wait_stream(self._stream)
            self._stream = stream
        symmetric, elements = self._buffer.cast(dest.dtype), self._bytes.view(dest.dtype)
        half = len(elements) // 2
        step = half // max(len(dest), len(source))
        for first in range(0, dest.shape[1], step):
            to, part = dest[:, first : first + step], source[:, first : first + step]
            start = 0 if dest is source else half
            inputs, results = slice(part.numel()), slice(start, start + to.numel())
            elements[inputs].view(part.shape).copy_(part)
            collective(symmetric[results], symmetric[inputs])
            to.copy_(elements[results].view(to.shape))
