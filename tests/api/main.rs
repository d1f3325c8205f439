//! The Rust API on real processes: what the matrix does not reach.

mod collectives;
mod distributed;
mod jobs;
mod memory;
mod numeric;
mod properties;
mod refusals;
mod teams;
mod threads;

/// Bytes of this process that are in memory.
fn resident() -> usize {
    symheap_tests::status_bytes("VmRSS")
}
