"""The ways in which processes come together as a job."""

import functools
import itertools
import os
from typing import TYPE_CHECKING, Any, Literal, Protocol

from symheap import _failures, _native

if TYPE_CHECKING:
    from torch._C._distributed_c10d import Store

Place = tuple[str, int, int]

_starts = itertools.count()


class Communicator(Protocol):
    """What symheap uses of an mpi4py communicator."""

    @property
    def rank(self) -> int: ...
    @property
    def size(self) -> int: ...
    def bcast(self, obj: str, /) -> Any: ...


def start(
    *,
    comm: Communicator | None = None,
    place: Place | None = None,
    heap: Literal["host", "pinned", "device"] | None = None,
    heap_size: int | None = None,
    check: bool | None = None,
) -> _native.World:
    """Start a job, and give its world. Collective.

    The PEs are the processes of `python -m symheap` or of torchrun, or else this one alone.
    They are the ranks of `comm` if that mpi4py communicator is given. With a `place`, which is
    a `unique_id()`, this process's rank and the number of ranks, they need no launcher.

    `heap`, `heap_size` and `check` win over SYMHEAP_HEAP, SYMHEAP_HEAP_SIZE and SYMHEAP_CHECK.
    """
    if _native.running_world() is not None:
        message = "a job is already running: use symheap.world(), or finish that first"
        raise _native.Error(message)
    if comm is not None and place is not None:
        message = "start takes a `comm` or a `place`, but not both"
        raise ValueError(message)
    if comm is not None:
        place = (comm.bcast(_native.unique_id() if comm.rank == 0 else ""), comm.rank, comm.size)
    elif place is None and _is_under_torchrun():
        place = place_in_store(*_torchrun_store())
    started = _native.start(heap, heap_size, check, place)
    if started.n_pes() > 1:
        _failures.watch()
    return started


def world() -> _native.World:
    """Give the world of the running job, such as the one that `init_process_group` has started."""
    running = _native.running_world()
    if running is None:
        message = "no job is running: call symheap.start() first"
        raise _native.Error(message)
    return running


def place_in_store(store: "Store", rank: int, size: int) -> Place:
    """Hand a new id round through a store of `torch.distributed`."""
    # A store outlives both a job and torchrun's restart of its processes.
    key = f"symheap/{os.environ.get('TORCHELASTIC_RESTART_COUNT')}/{next(_starts)}"
    if rank == 0:
        store.set(key, _native.unique_id())
    return store.get(key).decode(), rank, size


def _is_under_torchrun() -> bool:
    has_others = os.environ.get("WORLD_SIZE", "").strip() not in {"", "1"}
    is_own_job = _native.is_supervised() or os.environ.get("SYMHEAP_PES", "").strip()
    return has_others and {"RANK", "MASTER_ADDR"} <= os.environ.keys() and not is_own_job


@functools.cache
def _torchrun_store() -> tuple["Store", int, int]:
    from torch.distributed.rendezvous import rendezvous  # noqa: PLC0415

    store, rank, size = next(rendezvous("env://"))
    return store, rank, size
