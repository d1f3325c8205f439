fn alias(world: &symheap::World, mut numbers: symheap::Sym<u8>) {
    let first = numbers.at(0);
    world.access(&mut numbers, |_| world.p(first, 1, 0));
}

fn main() {}
