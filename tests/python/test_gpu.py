"""The device heap with PyTorch, CuPy and Triton. The PEs share one card."""

import numpy as np
import pytest
import torch
from jobs import ROOT, on_pes, run

import symheap
from symheap import Cmp, Signal

pytestmark = pytest.mark.gpu


def hold_up_the_stream():
    torch.cuda._sleep(20_000_000)


@on_pes(2, SYMHEAP_HEAP="device")
def test_operations_follow_the_current_stream(world):
    me, inbox, arrived = world.my_pe(), world.alloc((64, 64), "float32"), world.alloc(1, "uint64")
    received = torch.from_dlpack(inbox)
    with torch.cuda.stream(torch.cuda.Stream()):
        outbox = torch.zeros(64, 64, device="cuda")
        hold_up_the_stream()
        outbox += torch.arange(64, device="cuda") + me
        world.put_signal(inbox, outbox.t(), arrived, Signal.Set(1), 1 - me)
        assert world.signal_wait_until(arrived, Cmp.Eq, 1) is None
        assert torch.equal(received, outbox.t() - me + (1 - me))
        world.barrier_all()
        hold_up_the_stream()
        received.fill_(me + 1)
        assert world.atomic_fetch_add(inbox[0, 0], 1, me) == me + 1
        world.sum_reduce(outbox, inbox)
        assert outbox.sum() == 3 * 64 * 64 + 2
        hold_up_the_stream()
        world.put(inbox[::2], outbox[:32] * 2, 1 - me)
    world.barrier_all()
    assert inbox[2:4, 0].read().tolist() == [6, me + 1]
    with pytest.raises(BufferError, match="GPU"):
        np.asarray(inbox)


@on_pes(2, SYMHEAP_HEAP="device")
def test_a_captured_graph_replays(world):
    me, total, inbox = world.my_pe(), world.alloc(1000, "float32"), world.alloc(1000, "float32")
    sums, received, step = (
        torch.from_dlpack(total),
        torch.from_dlpack(inbox),
        torch.zeros(1, device="cuda"),
    )
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        world.put(inbox, (step + me).repeat(1000), 1 - me)
        world.barrier_all()
        sums.copy_(received)
        world.sum_reduce_in_place(total)
        with pytest.raises(ValueError, match="cannot be captured"):
            world.g(total[0], 0)
    for number in range(5):
        step.fill_(number)
        if me == number % 2:
            hold_up_the_stream()
        graph.replay()
        assert (sums == 2 * number + 1).all()


@on_pes(2, SYMHEAP_HEAP="device")
def test_cupy(world):
    import cupy as cp

    me, inbox = world.my_pe(), world.alloc(100, "int32")
    with cp.cuda.Stream(non_blocking=True):
        world.put(inbox, cp.arange(200, dtype=cp.int32)[::2] + me, 1 - me)
        world.on_stream().barrier()
        assert (cp.from_dlpack(inbox) == cp.arange(0, 200, 2) + 1 - me).all()
    pinned = world.alloc(4, "int32", heap="pinned")
    world.on_stream(cp.cuda.Stream.null).get(pinned, inbox[:4], me)
    world.quiet()
    assert np.asarray(pinned).tolist() == [1 - me + 2 * i for i in range(4)]


def test_an_array_on_the_gpu_needs_a_gpu_heap():
    with symheap.start() as world, pytest.raises(ValueError, match="before the job has a device"):
        world.put(world.alloc(1, "float32"), torch.ones(1, device="cuda"), 0)


def test_the_triton_example():
    assert run(3, ROOT / "examples/python/triton_ring.py").succeeded().out.count("got") == 3
