// A clone could be used during an access to the original.
fn alias(numbers: symheap::Sym<u8>) -> [symheap::Sym<u8>; 2] {
    [Clone::clone(&numbers), numbers]
}

fn main() {}
