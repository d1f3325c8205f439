"""Python's calls beside shmem4py's, and the back end of `torch.distributed` beside Gloo.

It runs on 2 PEs, and needs shmem4py, built with Open MPI's `oshcc`, and PyTorch. Both libraries
run in the same processes, and take turns. Each figure is the median of the rounds.
"""

import functools
import os
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np

import symheap

ROUNDS = 15


def compare(label, barrier, calls, repeats):
    times = [[] for _ in calls]
    for _ in range(ROUNDS):
        for (call, *arguments), own in zip(calls, times, strict=True):
            barrier()
            began = time.perf_counter()
            for _ in range(repeats):
                call(*arguments)
            own.append((time.perf_counter() - began) / repeats * 1e6)
    ours, theirs = map(statistics.median, times)
    if symheap.world().my_pe() == 0:
        print(f"| {label} | {ours:.3g} | {theirs:.3g} | {theirs / ours:.1f} |")


def beside_shmem4py(world):
    from shmem4py import shmem

    ours, theirs, one = world.alloc(1, "int64"), shmem.zeros(1, "int64"), np.ones(1, "int64")
    other = 1 - world.my_pe()
    rows = {
        "Put of one element": [(world.put, ours, one, other), (shmem.put, theirs, one, other)],
        "Fetch-add": [
            (world.atomic_fetch_add, ours, 1, other),
            (shmem.atomic_fetch_add, theirs, 1, other),
        ],
    }
    for label, calls in rows.items():
        compare(f"{label}, beside shmem4py", shmem.barrier_all, calls, 20_000)
    shmem.barrier_all()
    world.barrier_all()
    assert ours[0].read() == theirs[0] == 1 + ROUNDS * 20_000


def beside_gloo(world, store):
    import torch
    import torch.distributed as dist

    torch.set_num_threads(1)
    dist.init_process_group("symheap", f"file://{store}", rank=world.my_pe(), world_size=2)
    gloo = functools.partial(dist.all_reduce, group=dist.new_group(backend="gloo"))
    for size in [8, 128, 2 << 10, 32 << 10, 512 << 10, 2 << 20, 8 << 20, 64 << 20]:
        tensor = torch.ones(size // 4)
        dist.all_reduce(tensor)
        gloo(tensor)
        assert (tensor == 4).all()
        calls = [(dist.all_reduce, tensor.zero_()), (gloo, tensor)]
        compare(
            f"All-reduce of {size:,} bytes, beside Gloo",
            dist.barrier,
            calls,
            max(2, min(100, (32 << 20) // size)),
        )
    dist.destroy_process_group()


if len(sys.argv) == 1:
    print("| Microseconds | symheap | Peer | Lead |\n|---|--:|--:|--:|", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        job = [sys.executable, __file__, symheap.unique_id(), f"{folder}/store"]
        sys.exit(subprocess.call(["mpirun", "-n", "2", "-x", "GLOO_SOCKET_IFNAME=lo", *job]))
with symheap.start(place=(sys.argv[1], int(os.environ["OMPI_COMM_WORLD_RANK"]), 2)) as started:
    beside_gloo(started, sys.argv[2])
    beside_shmem4py(started)
