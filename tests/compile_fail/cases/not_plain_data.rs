// A peer could write a byte that is no `bool`.
fn flags(world: &symheap::World) {
    let _ = world.alloc::<bool>(1);
}

fn main() {}
