//! The generated tests of this crate's types.

symheap::matrix!("../src/types.yaml", own_types::typed);
