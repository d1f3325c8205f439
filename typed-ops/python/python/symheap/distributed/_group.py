"""A process group on a team."""

# PyTorch's stubs give the overloads that callers of a group see, not the methods that it calls.
# mypy: disable-error-code="override, assignment"

import dataclasses
import hashlib
import math
import sys
from typing import Any, ClassVar

import torch
import torch.distributed as dist

from symheap import Error, World, _native, _start
from symheap.distributed._matching import Receive
from symheap.distributed._messages import Messages
from symheap.distributed._staging import Collective, Staging
from symheap.distributed._tensors import as_bytes, flat, writing
from symheap.distributed._work import Done, Receiving

Tensors = list[torch.Tensor]

_OPERATORS = {
    dist.ReduceOp.SUM.value: "sum",
    dist.ReduceOp.AVG.value: "sum",
    dist.ReduceOp.PRODUCT.value: "prod",
    dist.ReduceOp.MIN.value: "min",
    dist.ReduceOp.MAX.value: "max",
    dist.ReduceOp.BAND.value: "and",
    dist.ReduceOp.BOR.value: "or",
    dist.ReduceOp.BXOR.value: "xor",
}
_SUM, _AVERAGE = dist.ReduceOp.SUM.value, dist.ReduceOp.AVG.value


@dataclasses.dataclass
class _Job:
    """What all groups share."""

    world: World
    # Whether the default group has started the job, and so finishes it.
    is_own: bool
    messages: Messages
    staging: Staging | None = None


def _join(options: Any) -> _Job:
    rank, size = options.group_rank, options.group_size
    running = _native.running_world()
    world = running or _start.start(place=_start.place_in_store(options.store, rank, size))
    if (world.my_pe(), world.n_pes()) != (rank, size):
        message = f"this process is rank {rank} of {size}, but it already runs in {world}"
        raise Error(message)
    return _Job(world, running is None, Messages(world))


class ProcessGroup(dist.ProcessGroup):
    """A group whose calls are complete on return, or for a GPU's tensors on the current stream."""

    _current: ClassVar[_Job | None] = None

    def __init__(self, options: Any) -> None:
        """Form the group that PyTorch describes. The first one starts the job."""
        super().__init__(options.group_rank, options.group_size)  # type: ignore[call-arg]
        members = list(options.global_ranks_in_group)
        job = ProcessGroup._current
        self._is_first = job is None or not members
        if job is None or not members:
            if members and members != list(range(dist.get_world_size())):
                message = (
                    'a subgroup needs an earlier group of all ranks with the back end "symheap"'
                )
                raise Error(message)
            job = ProcessGroup._current = _join(options)
        self._job = job
        self._members = members or list(range(options.group_size))
        self._team = job.world.team_of(self._members)
        self._name = options.group_id
        self._number = int.from_bytes(hashlib.blake2b(self._name.encode(), digest_size=7).digest())
        self._done = Done([])

    def getBackendName(self) -> str:  # noqa: N802
        return "symheap"

    def getGroupName(self) -> str:  # noqa: N802
        return str(self._name)

    def shutdown(self) -> None:
        """Finish the job with its first group. An exception that is passing ends it instead."""
        if self._is_first and ProcessGroup._current is self._job:
            ProcessGroup._current = None
            is_failing = sys.exception() is not None and len(self._members) > 1
            if self._job.is_own and not is_failing and _native.running_world() is self._job.world:
                self._job.world.finish()

    def _run(
        self,
        collective: Collective,
        dest: torch.Tensor,
        source: torch.Tensor,
        parts: tuple[int, int] = (1, 1),
    ) -> None:
        """Run `collective` on flat tensors, of which each has so many equal `parts`."""
        if not dest.is_cuda:
            collective(dest, source)
            return
        if len(dest) * parts[1] != len(source) * parts[0] or dest.dtype != source.dtype:
            message = f"{len(dest)} of {dest.dtype} does not fit {len(source)} of {source.dtype}"
            raise ValueError(message)
        job = self._job
        # Only all PEs together can allocate.
        if job.staging is None and len(self._members) == job.world.n_pes():
            job.staging = Staging(job.world, dest.device)
        if job.staging is None:
            with writing(dest, "cpu") as copy:
                collective(copy, copy if dest is source else source.cpu())
            return
        rows = dest.view(parts[0], len(dest) // parts[0])
        job.staging.run(
            collective, rows, rows if dest is source else source.view(parts[1], rows.shape[1])
        )

    def _reduce(self, suffix: str, dest: torch.Tensor, source: torch.Tensor, options: Any) -> None:
        operator = int(options.reduceOp.op) if options else _SUM
        name = _OPERATORS.get(operator)
        if name is None:
            message = f"symheap has no reduction by {options.reduceOp.op}"
            raise ValueError(message)
        is_in_place = dest is source
        if dest.dtype is torch.bool:
            dest, source, name = as_bytes(dest), as_bytes(source), "or" if name == "sum" else name
        parts = (1, len(self._members) if suffix else 1)
        self._run(
            getattr(self._team, f"{name}_reduce{suffix}"),
            dest,
            dest if is_in_place else source,
            parts,
        )
        if operator == _AVERAGE:
            dest.div_(
                len(self._members), rounding_mode=None if dest.is_floating_point() else "trunc"
            )

    def _work(self, tensors: Tensors, options: Any) -> dist.Work:
        return Done(tensors) if getattr(options, "asyncOp", True) else self._done

    def barrier(self, opts: Any = None) -> dist.Work:
        self._team.barrier()
        return self._work([], opts)

    def allreduce(self, tensors: Tensors, opts: Any = None) -> dist.Work:
        for tensor in tensors:
            if tensor.is_cpu and not tensor.requires_grad and tensor.dtype is not torch.bool:
                self._reduce("", tensor, tensor, opts)
                continue
            with writing(tensor) as elements:
                self._reduce("", elements, elements, opts)
        return self._work(tensors, opts)

    def reduce(self, tensors: Tensors, opts: Any) -> dist.Work:
        is_root = opts.rootRank == self._team.my_pe()
        self.allreduce([tensor if is_root else tensor.detach().clone() for tensor in tensors], opts)
        return self._work(tensors, opts)

    def broadcast(self, tensors: Tensors, opts: Any) -> dist.Work:
        for tensor in tensors:
            with writing(tensor) as elements:
                data = as_bytes(elements)
                self._run(
                    lambda dest, source: self._team.broadcast(dest, source, opts.rootRank),
                    data,
                    data,
                )
        return self._work(tensors, opts)

    def all_gather_single(
        self, output: torch.Tensor, tensor: torch.Tensor, opts: Any = None
    ) -> dist.Work:
        source = as_bytes(flat(tensor))
        with writing(output) as elements:
            # PyTorch lets the input be its own part of the output.
            overlaps = 0 <= source.data_ptr() - elements.data_ptr() < elements.nbytes
            source = source.clone() if overlaps else source
            self._run(self._team.fcollect, as_bytes(elements), source, (len(self._members), 1))
        return self._work([output], opts)

    def allgather(self, outputs: list[Tensors], tensors: Tensors, opts: Any = None) -> dist.Work:
        for parts, tensor in zip(outputs, tensors, strict=True):
            if any(part.numel() != tensor.numel() for part in parts):
                self.alltoall(parts, [tensor] * len(parts))
                continue
            joined = tensor.new_empty(len(parts) * tensor.numel())
            self.all_gather_single(joined, tensor)
            _scatter(joined, parts)
        return self._work([part for parts in outputs for part in parts], opts)

    def reduce_scatter_single(
        self, output: torch.Tensor, tensor: torch.Tensor, opts: Any = None
    ) -> dist.Work:
        source = flat(tensor)
        overlaps = 0 <= output.data_ptr() - source.data_ptr() < source.nbytes
        with writing(output) as elements:
            self._reduce("_scatter", elements, source.clone() if overlaps else source, opts)
        return self._work([output], opts)

    def reduce_scatter(
        self, outputs: Tensors, tensors: list[Tensors], opts: Any = None
    ) -> dist.Work:
        for output, parts in zip(outputs, tensors, strict=True):
            joined = torch.cat([flat(part) for part in parts])
            if all(part.numel() == output.numel() for part in parts):
                self.reduce_scatter_single(output, joined, opts)
            else:
                self._reduce("", joined, joined, opts)
                sums = torch.split(joined, [part.numel() for part in parts])
                _scatter(sums[self._team.my_pe()], [output])
        return self._work(outputs, opts)

    def all_to_all_single(
        self,
        output: torch.Tensor,
        tensor: torch.Tensor,
        output_splits: list[int] | None,
        splits: list[int] | None,
        opts: Any = None,
    ) -> dist.Work:
        source, size = as_bytes(flat(tensor)), len(self._members)
        source = source.clone() if source.data_ptr() == output.data_ptr() else source
        if not splits and not output_splits:
            with writing(output) as elements:
                self._run(self._team.alltoall, as_bytes(elements), source, (size, size))
            return self._work([output], opts)
        row = math.prod(tensor.shape[1:]) * tensor.element_size()
        counts = [rows * row for rows in splits] if splits else [len(source) // size] * size
        with writing(output, "cpu") as elements:
            received = sum(self._team.alltoallv(as_bytes(elements), source.cpu(), counts))
        if received != output.nbytes:
            message = f"all_to_all into {output.nbytes} bytes, but the ranks have sent {received}"
            raise ValueError(message)
        return self._work([output], opts)

    def alltoall(self, outputs: Tensors, tensors: Tensors, opts: Any = None) -> dist.Work:
        source = torch.cat([flat(tensor) for tensor in tensors])
        joined = source.new_empty(sum(output.numel() for output in outputs))
        self.all_to_all_single(joined, source, None, [tensor.numel() for tensor in tensors])
        _scatter(joined, outputs)
        return self._work(outputs, opts)

    def gather(self, outputs: list[Tensors], tensors: Tensors, opts: Any) -> dist.Work:
        parts = [tensors[0].new_empty(0)] * len(self._members)
        parts[opts.rootRank] = tensors[0]
        return self.alltoall(outputs[0] if outputs else [], parts, opts)

    def scatter(self, outputs: Tensors, tensors: list[Tensors], opts: Any) -> dist.Work:
        parts = tensors[0] if tensors else [outputs[0].new_empty(0)] * len(self._members)
        return self.alltoall(outputs, parts, opts)

    def all_gather_single_coalesced(
        self, outputs: Tensors, tensors: Tensors, opts: Any = None
    ) -> dist.Work:
        for output, tensor in zip(outputs, tensors, strict=True):
            self.all_gather_single(output, tensor)
        return self._work(outputs, opts)

    def reduce_scatter_single_coalesced(
        self, outputs: Tensors, tensors: Tensors, opts: Any = None
    ) -> dist.Work:
        for output, tensor in zip(outputs, tensors, strict=True):
            self.reduce_scatter_single(output, tensor, opts)
        return self._work(outputs, opts)

    def send(self, tensors: Tensors, rank: int, tag: int) -> dist.Work:
        self._job.messages.send(tensors[0], (self._number, tag), self._members[rank])
        return self._done

    def recv(self, tensors: Tensors, rank: int, tag: int) -> dist.Work:
        receive = Receive(tensors[0], (self._number, tag), [self._members[rank]])
        return Receiving(self._job.messages, receive, self._members)

    def recv_anysource(self, tensors: Tensors, tag: int) -> dist.Work:
        receive = Receive(tensors[0], (self._number, tag), self._members)
        return Receiving(self._job.messages, receive, self._members)

    allreduce_coalesced = allreduce
    # PyTorch 2.11 calls these by other names.
    _allgather_base = all_gather_single
    _reduce_scatter_base = reduce_scatter_single
    alltoall_base = all_to_all_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced


def _scatter(joined: torch.Tensor, parts: Tensors) -> None:
    start = 0
    for part in parts:
        part.detach().copy_(joined[start : start + part.numel()].view(part.shape))
        start += part.numel()
