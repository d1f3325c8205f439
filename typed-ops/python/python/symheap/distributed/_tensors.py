"""Tensors as flat memory."""

import contextlib
from collections.abc import Iterator

import torch


def flat(tensor: torch.Tensor) -> torch.Tensor:
    """Give the elements in order, as a view if they lie so."""
    return tensor.detach().resolve_conj().contiguous().view(-1)


def as_bytes(elements: torch.Tensor) -> torch.Tensor:
    """View a flat tensor of any dtype as bytes."""
    # A tensor of no element or of one is contiguous at any stride.
    return elements.as_strided(elements.shape, (1,)).view(torch.uint8)


@contextlib.contextmanager
def writing(
    tensor: torch.Tensor, device: torch.device | str | None = None
) -> Iterator[torch.Tensor]:
    """Lend `flat(tensor)` on `device`, and copy it back if it is no view."""
    elements = flat(tensor).to(device or tensor.device)
    yield elements
    if elements.data_ptr() != tensor.data_ptr():
        tensor.detach().copy_(elements.view(tensor.shape))
