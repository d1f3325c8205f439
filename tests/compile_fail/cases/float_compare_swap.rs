fn claim(world: &symheap::World, slot: symheap::SymRef<f64>) {
    world.atomic_compare_swap::<f64>(slot, 0.0, 1.0, 0);
}

fn main() {}
