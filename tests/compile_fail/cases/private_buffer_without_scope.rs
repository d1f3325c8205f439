fn fetch(world: &symheap::World, numbers: symheap::SymSlice<u8>, copy: &mut [u8]) {
    world.get_nbi(copy, numbers, 0);
}

fn main() {}
