"""Each PE claims a slot on the next one by compare-and-swap.

python -m symheap -n 4 compare_swap.py
"""

import symheap

FREE = -1

with symheap.start() as world:
    me, n = world.my_pe(), world.n_pes()
    slot = world.alloc_from([FREE])
    old = world.atomic_compare_swap(slot[0], FREE, me, (me + 1) % n)
    world.barrier_all()
    owner = slot[0].read()
    assert (old, owner) == (FREE, (me - 1) % n)
    print(f"PE {me} of {n}: my slot was claimed by PE {owner}")
