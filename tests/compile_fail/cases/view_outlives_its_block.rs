fn dangle(numbers: symheap::Sym<u8>) -> u8 {
    let first = numbers.at(0);
    drop(numbers);
    first.read()
}

fn main() {}
