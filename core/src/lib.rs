//! The untyped engine of symheap. Programs use the `symheap` crate, the C library or the Python package; this
//! crate's interface serves those and makes no promise to anyone else.
//!
//! The engine knows segments, offsets, widths and a few kinds of arithmetic. It knows no element
//! type by name. Its modules are layers, and each uses only those before it: [`base`], [`memory`],
//! `node`, `backend`, `analysis`, [`runtime`], [`team`], [`collective`], [`heap`], [`ops`], [`init`].

#[cfg(not(all(target_os = "linux", target_pointer_width = "64", target_endian = "little")))]
compile_error!("symheap needs 64-bit, little-endian Linux");

mod analysis;
mod backend;
pub mod base;
pub mod collective;
pub mod heap;
pub mod init;
pub mod memory;
mod node;
pub mod ops;
pub mod runtime;
pub mod team;
