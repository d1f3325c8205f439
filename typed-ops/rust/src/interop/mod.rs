//! The only places where other libraries' types appear.

#[cfg(feature = "cuda")]
pub mod cudarc;
#[cfg(feature = "mpi")]
pub mod mpi;
#[cfg(feature = "ndarray")]
mod ndarray;
