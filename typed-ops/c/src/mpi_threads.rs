//! Lets an unchanged program that asks MPI for few threads span nodes.
//!
//! Such a job needs `MPI_THREAD_MULTIPLE`. Open MPI and MPICH each have a variable that raises the
//! level of `MPI_Init`, but neither lets it override `MPI_Init_thread`. This library is linked ahead
//! of MPI's, so it can, through MPI's profiling interface. The standard allows a level above the
//! one asked for.

use std::ffi::{c_char, c_int};

use mpi::ffi;

/// Each variable, with its value that asks for `MPI_THREAD_MULTIPLE`.
const VARIABLES: [(&str, &str); 2] =
    [("OMPI_MPI_THREAD_LEVEL", "3"), ("MPIR_CVAR_DEFAULT_THREAD_LEVEL", "MPI_THREAD_MULTIPLE")];

#[unsafe(no_mangle)]
unsafe extern "C" fn MPI_Init_thread(
    argc: *mut c_int,
    argv: *mut *mut *mut c_char,
    required: c_int,
    provided: *mut c_int,
) -> c_int {
    let is_raised = VARIABLES.iter().any(|(name, multiple)| {
        std::env::var(name).is_ok_and(|value| value.trim().eq_ignore_ascii_case(multiple))
    });
    // SAFETY: the arguments are the caller's, but for a level that is one of MPI's constants.
    unsafe {
        let required = if is_raised { ffi::RSMPI_THREAD_MULTIPLE } else { required };
        ffi::PMPI_Init_thread(argc, argv, required, provided)
    }
}
