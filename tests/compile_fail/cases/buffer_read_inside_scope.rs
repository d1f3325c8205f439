fn fetch(world: &symheap::World, number: symheap::SymRef<u32>) -> u32 {
    let mut old = 0;
    world.scope(|scope| {
        scope.atomic_fetch_nbi(&mut old, number, 0);
        old
    })
}

fn main() {}
