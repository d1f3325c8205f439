fn leak(world: &symheap::World) {
    world.scope(|scope| std::mem::forget(*scope));
}

fn main() {}
