fn fetch(world: &symheap::World, numbers: symheap::SymSlice<u8>, copy: &[u8]) {
    world.get(copy, numbers, 0);
}

fn main() {}
