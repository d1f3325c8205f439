//! `libsymheap`: OpenSHMEM, rocSHMEM and ARMCI over symheap's engine.
//!
//! The exported functions are documented by their standards and by the headers. Each is `unsafe` on
//! the terms of those: private buffers are valid for what the call moves, and no thread is inside
//! the library during the last finalize. Everything else is checked.

mod address;
#[cfg(feature = "mpi")]
mod armci;
mod communicator;
mod failure;
#[cfg(feature = "mpi")]
mod hybrid;
mod pointer;
mod runtime;
mod shmem;
