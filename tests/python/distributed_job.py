"""Checks each call of `torch.distributed` on three or more ranks. Its argument is the device."""

import sys

import pytest
import torch
import torch.distributed as dist
from torch.distributed import ReduceOp

import symheap

device = sys.argv[1]
dist.init_process_group("symheap")
me, n = dist.get_rank(), dist.get_world_size()
assert (symheap.world().my_pe(), dist.get_backend()) == (me, "symheap")


def of(rank, size=6, dtype=torch.float32):
    return (torch.arange(size, device=device) % 5 + rank).to(dtype)


def same(found, expected):
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def subgroups():
    groups = [dist.new_group(ranks) for ranks in ([0, n - 1], range(1, n - 1))]
    group = groups[0 < me < n - 1]
    members = dist.get_process_group_ranks(group)
    tensor = of(me)
    dist.all_reduce(tensor, group=group)
    same(tensor, sum(of(rank) for rank in members))
    tensor = of(me)
    dist.broadcast(tensor, members[-1], group=group)
    same(tensor, of(members[-1]))
    dist.barrier(group)


def reductions():
    for dtype in (
        torch.float32,
        torch.float64,
        torch.bfloat16,
        torch.float16,
        torch.int64,
        torch.uint8,
    ):
        everyone = torch.stack([of(rank, dtype=dtype) for rank in range(n)])
        for op, expected in [
            (ReduceOp.SUM, everyone.sum(0)),
            (ReduceOp.MAX, everyone[-1]),
            (ReduceOp.MIN, everyone[0]),
        ]:
            tensor = of(me, dtype=dtype)
            dist.all_reduce(tensor, op)
            same(tensor, expected.to(dtype))
    for size in (0, 1, 9_000_001):
        tensor = of(me, size)
        assert (
            dist.all_reduce(tensor, ReduceOp.AVG, async_op=True).get_future().wait()[0] is not None
        )
        torch.testing.assert_close(tensor, of(0, size) + (n - 1) / 2)
    flags = torch.tensor([True, me == 1, False], device=device)
    dist.all_reduce(flags)
    assert flags.view(torch.uint8).tolist() == [1, 1, 0]
    weights = of(me).view(2, 3).t().requires_grad_()
    dist.reduce(weights, 1)
    same(
        weights.detach(), (sum(of(rank) for rank in range(n)) if me == 1 else of(me)).view(2, 3).t()
    )
    part = of(0, 2)
    dist.reduce_scatter_tensor(part, of(me, 2 * n))
    same(part, sum(of(rank, 2 * n) for rank in range(n))[2 * me : 2 * me + 2])
    dist.reduce_scatter(part, [of(me * rank, 2) for rank in range(n)])
    same(part, sum(of(me * rank, 2) for rank in range(n)))
    with pytest.raises(ValueError, match=r"elements|does not fit"):
        dist.reduce_scatter_tensor(part, of(me, 2 * n + 1))


def movements():
    parts, joined = [of(0) for _ in range(n)], of(me).repeat(n)
    dist.all_gather(parts, of(me))
    same(parts, [of(rank) for rank in range(n)])
    dist.all_gather_into_tensor(joined, joined[6 * me : 6 * me + 6])
    same(joined, torch.cat(parts))
    dist.all_to_all_single(joined, torch.cat([of(10 * me + rank) for rank in range(n)]))
    same(joined, torch.cat([of(10 * rank + me) for rank in range(n)]))
    uneven = [of(0, rank + me) for rank in range(n)]
    dist.all_to_all(uneven, [of(me, rank + me) for rank in range(n)])
    same(uneven, [of(rank, rank + me) for rank in range(n)])
    tensor = of(0)
    dist.scatter(tensor, [of(2 * rank) for rank in range(n)] if me == 1 else None, 1)
    dist.gather(tensor, parts if me == 2 else None, 2)
    same(parts, [of(rank * (2 if me == 2 else 1)) for rank in range(n)])
    objects = [None] * n
    dist.all_gather_object(objects, {"rank": "x" * me})
    assert objects == [{"rank": "x" * rank} for rank in range(n)]


def messages():
    after, before = (me + 1) % n, (me - 1) % n
    for tag in range(100):
        dist.send(of(me + tag, tag), after, tag=tag)
    for tag in reversed(range(100)):
        tensor = of(0, tag)
        dist.recv(tensor, before, tag=tag)
        same(tensor, of(before + tag, tag))
    inboxes = [of(0, 300_000), of(0, 300_000)]
    operations = [dist.P2POp(dist.irecv, inbox, before) for inbox in inboxes]
    operations += [dist.P2POp(dist.isend, of(me + step, 300_000), after) for step in range(2)]
    for work in reversed(dist.batch_isend_irecv(operations)):
        work.wait()
    same(inboxes, [of(before + step, 300_000) for step in range(2)])
    if me > 0:
        dist.send(of(me), 0)
    else:
        tensor = of(0)
        assert sorted((dist.recv(tensor), int(tensor[0])) for _ in range(1, n)) == [
            (rank, rank) for rank in range(1, n)
        ]


# On a GPU, a subgroup takes another way once all ranks have had a collective.
for check in (subgroups, reductions, subgroups, movements, messages):
    check()
    dist.barrier()
dist.destroy_process_group()
with symheap.start() as world:
    print("passed on", world.node().n_pes())
