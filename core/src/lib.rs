//! The untyped engine of symheap. Programs use the `symheap` crate, or the C library; this crate's
//! interface serves those two and makes no promise to anyone else.
//!
//! The engine knows segments, offsets, widths and a few kinds of arithmetic. It knows no element
//! type by name.

#[cfg(not(all(target_os = "linux", target_pointer_width = "64", target_endian = "little")))]
compile_error!("symheap needs 64-bit, little-endian Linux");

mod error;
mod gpu;
pub mod job;
pub mod memory;
pub mod scalar;

pub use error::{Error, ErrorKind, Result};
