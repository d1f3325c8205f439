// The engine would trust its length.
struct Mine;

impl symheap::Source<u8> for Mine {}

fn main() {}
