fn alias(world: &symheap::World, mut numbers: symheap::Sym<u8>) {
    world.access((&mut numbers, &mut numbers), |_| ());
}

fn main() {}
