fn peek(numbers: &symheap::Sym<u8>) -> &[u8] {
    numbers
}

fn main() {}
