fn escape<'a>(world: &symheap::World, numbers: &'a mut symheap::Sym<u8>) -> &'a mut [u8] {
    world.access(numbers, |slice| slice)
}

fn main() {}
