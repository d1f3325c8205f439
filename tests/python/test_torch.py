"""PyTorch's tensors, and the back end of `torch.distributed`."""

import shlex
from pathlib import Path

import pytest
import torch
from jobs import ROOT, finish, free_port, spawn, torchrun, write

import symheap

HERE = Path(__file__).parent
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def on_loopback(ranks):
    return torchrun(
        "--nproc-per-node", ranks, "--master-addr", "127.0.0.1", "--master-port", free_port()
    )


def test_tensors_share_symmetric_memory_and_serve_as_the_local_side():
    with symheap.start() as world:
        grid = world.alloc((2, 3), torch.bfloat16)
        tensor, source = torch.from_dlpack(grid), torch.arange(6.0).bfloat16().view(3, 2).t()
        world.put(grid, source, 0)
        assert torch.equal(tensor, source)
        world.sum_reduce(source, grid[::-1])
        assert torch.equal(source, tensor.flip(0))
        with pytest.raises(BufferError, match="detach"):
            world.put(grid, source.requires_grad_(), 0)
    del grid, world
    assert tensor.sum() == 15


@pytest.mark.parametrize("device", DEVICES)
def test_every_call_of_the_back_end(device):
    ended = finish(spawn([*on_loopback(3), HERE / "distributed_job.py", device]))
    assert ended.succeeded().out.count("passed on 3") == 3


@pytest.mark.parametrize("device", DEVICES)
def test_training_reaches_gloos_weights(device, tmp_path):
    finish(
        spawn(
            [*on_loopback(3), HERE / "ddp_job.py", device, tmp_path, "symheap", "gloo"],
            GLOO_SOCKET_IFNAME="lo",
        )
    ).succeeded()
    ours = [torch.load(tmp_path / f"symheap.{rank}") for rank in range(3)]
    torch.testing.assert_close(ours[0], torch.load(tmp_path / "gloo.0"))
    torch.testing.assert_close(ours[1:], [ours[0]] * 2, rtol=0, atol=0)


def test_an_exception_is_not_hidden_by_the_groups_destruction(tmp_path):
    script = write(
        tmp_path,
        """
        import torch, torch.distributed as dist
        dist.init_process_group("symheap")
        try:
            dist.all_reduce(torch.ones(1) * (1 // dist.get_rank()))
        finally:
            dist.destroy_process_group()
        """,
    )
    ended = finish(spawn([*on_loopback(2), script]))
    assert ended.status != 0
    assert "PE 0 raised an exception" in ended.err
    assert "ZeroDivisionError" in ended.err


@pytest.mark.nodes
def test_torchrun_on_two_nodes(tmp_path):
    """The wheel reaches the other node over TCP. MPI only starts a torchrun on each."""
    script = write(
        tmp_path,
        f"""
        import runpy, sys, symheap, test_arrays
        sys.argv[1:] = ["cpu"]
        runpy.run_path({str(HERE / "distributed_job.py")!r})
        with symheap.start() as world:
            test_arrays.check_that_pending_arrays_are_kept(world)
        """,
    )
    start = shlex.join(
        torchrun("--nnodes", "2", "--master-addr", "127.0.0.1", "--master-port", "29500")
    )
    rank = "$OMPI_COMM_WORLD_RANK"
    command = (
        f"{start} --node-rank {rank} --nproc-per-node $(({rank} + 1)) {shlex.quote(str(script))}"
    )
    ended = finish(spawn([ROOT / "tests/simulate-nodes", "1+1", "sh", "-c", command]))
    assert sorted(ended.succeeded().out.split("passed on ")[1:]) == ["1\n", "2\n", "2\n"]
