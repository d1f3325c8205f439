symheap::types!("broken_spec.yaml");

fn main() {}
