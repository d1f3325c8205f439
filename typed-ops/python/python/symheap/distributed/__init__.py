"""The back end "symheap" of `torch.distributed`.

`_group` turns PyTorch's calls into a team's collectives, `_staging` takes a GPU's tensors through
the device heap, and `_messages` builds send and receive from one-sided operations.
"""

from symheap.distributed._group import ProcessGroup

__all__ = ["ProcessGroup"]
