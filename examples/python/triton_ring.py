"""A Triton kernel stores a block on the next PE, signals it, and waits for its own block.

python -m symheap -n 2 triton_ring.py

The PEs must share a node. `world.ptr` gives the address that a kernel has for a peer's array.
"""

import torch
import triton
import triton.language as tl

import symheap

BLOCK = 1024


@triton.jit
def pass_on(their_outbox, their_inbox, their_flag, inbox, flag, result, size: tl.constexpr):
    """Add one to the next PE's outbox, put that in its inbox, and copy this PE's inbox out."""
    lanes = tl.arange(0, size)
    numbers = tl.load(their_outbox.to(tl.pointer_type(tl.float32)) + lanes)
    tl.store(their_inbox.to(tl.pointer_type(tl.float32)) + lanes, numbers + 1)
    # One thread signals, after the stores of all.
    tl.debug_barrier()
    tl.atomic_xchg(their_flag.to(tl.pointer_type(tl.int32)), 1, sem="release", scope="sys")
    while tl.atomic_add(flag, 0, sem="acquire", scope="sys") == 0:
        pass
    tl.debug_barrier()
    tl.store(result + lanes, tl.load(inbox + lanes))


with symheap.start(heap="device") as world:
    me, n = world.my_pe(), world.n_pes()
    outbox = world.alloc_from([me] * BLOCK, "float32")
    inbox, flag = world.alloc(BLOCK, "float32"), world.alloc(1, "int32")
    theirs = [world.ptr(array, (me + 1) % n) for array in (outbox, inbox, flag)]
    result = torch.empty(BLOCK, device=torch.from_dlpack(inbox).device)
    pass_on[(1,)](*theirs, torch.from_dlpack(inbox), torch.from_dlpack(flag), result, BLOCK)
    assert (result == me + 1).all()
    print(f"PE {me} got its block from PE {(me - 1) % n}")
