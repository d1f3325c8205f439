"""Uses the type and the operation that have been added to the spec."""

from pathlib import Path

import symheap

with symheap.start() as world:
    count = world.alloc_from([1], "wrap32")
    world.atomic_dec(count, 0)
    world.barrier_all()
    assert world.g(count, 0) == (1 - world.n_pes()) % 2**32

stubs = Path(symheap.__file__).with_name("_operations.pyi").read_text()
assert '"wrap32"' in stubs
assert "def atomic_dec(" in stubs
