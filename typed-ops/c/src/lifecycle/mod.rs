//! The start and the end of a C program's job.
//!
//! `job` does both for every interface, and `setup` has OpenSHMEM's routines for them. The other
//! modules prepare the process: its global variables, its environment, its standard output, and its own
//! use of MPI.

mod globals;
pub(crate) mod job;
#[cfg(feature = "mpi")]
mod mpi_hooks;
mod on_communicator;
mod output;
pub(crate) mod setup;
mod variables;
