"""Registers the back end with `torch.distributed`, and loads it once it is asked for."""

from typing import Any


def register() -> None:
    """Make `init_process_group("symheap")` work."""
    import torch.distributed as dist  # noqa: PLC0415

    if dist.is_available() and "symheap" not in dist.Backend.backend_list:
        dist.Backend.register_backend(
            "symheap", _create, extended_api=True, devices=["cpu", "cuda"]
        )


def _create(options: Any, _own_options: object) -> Any:
    from symheap.distributed import ProcessGroup  # noqa: PLC0415

    return ProcessGroup(options)
