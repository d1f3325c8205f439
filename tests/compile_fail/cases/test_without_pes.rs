#[symheap::test]
fn alone(world: &symheap::World) {}

fn main() {}
