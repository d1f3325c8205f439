fn fetch(world: &symheap::World, numbers: symheap::SymSlice<u8>) {
    world.scope(|scope| {
        let mut copy = [0; 4];
        scope.get_nbi(&mut copy, numbers, 0);
    });
}

fn main() {}
