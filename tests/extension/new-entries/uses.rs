//! The generic methods, once the entries beside this file are in the spec.

use std::num::Wrapping;

#[symheap::test(pes = 4)]
fn the_new_type_has_the_new_operation(world: &symheap::World) -> symheap::Result<()> {
    let count = world.alloc_from(&[Wrapping(3_u32)])?;
    world.atomic_dec::<Wrapping<u32>>(count.at(0), 0);
    world.barrier_all();
    assert_eq!(world.g(count.at(0), 0), Wrapping(u32::MAX));
    Ok(())
}
