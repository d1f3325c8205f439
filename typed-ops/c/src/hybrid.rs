//! MPI's start and end, for unchanged programs that call MPI as well.
//!
//! This library is linked ahead of MPI's, so it can stand in for these calls, through MPI's
//! profiling interface. OpenSHMEM lets a program start and end the two libraries in any order.

use std::ffi::{c_char, c_int};

use mpi::{environment, ffi};
use symheap_core::launch;

use crate::failure::fail;
use crate::runtime::Runtime;

const SUCCESS: c_int = ffi::MPI_SUCCESS as c_int;

/// Each variable, with its value that asks for `MPI_THREAD_MULTIPLE`. Open MPI and MPICH let theirs
/// raise the level of `MPI_Init`, but not that of `MPI_Init_thread`.
const VARIABLES: [(&str, &str); 2] =
    [("OMPI_MPI_THREAD_LEVEL", "3"), ("MPIR_CVAR_DEFAULT_THREAD_LEVEL", "MPI_THREAD_MULTIPLE")];

/// Whether an earlier `shmem_init` has done what `call` asks for.
fn is_done(call: &str) -> bool {
    if environment::is_initialized() {
        return Runtime::has_started() && !environment::is_finalized();
    }
    // Each PE would be rank 0 of an MPI job of its own.
    if launch::is_supervised() && Runtime::current().is_some_and(|job| job.world().n_pes() > 1) {
        fail(format_args!(
            "{call}: this program calls MPI itself, so it must be run with mpirun, not with oshrun \
             or SYMHEAP_PES"
        ));
    }
    false
}

#[unsafe(no_mangle)]
unsafe extern "C" fn MPI_Init(argc: *mut c_int, argv: *mut *mut *mut c_char) -> c_int {
    // SAFETY: the arguments are the caller's.
    if is_done("MPI_Init") { SUCCESS } else { unsafe { ffi::PMPI_Init(argc, argv) } }
}

/// A job on several nodes needs `MPI_THREAD_MULTIPLE`, and the standard allows a level above the one
/// asked for.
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
        if is_done("MPI_Init_thread") {
            return ffi::PMPI_Query_thread(provided);
        }
        let required = if is_raised { ffi::RSMPI_THREAD_MULTIPLE } else { required };
        ffi::PMPI_Init_thread(argc, argv, required, provided)
    }
}

/// A job that is still running on several nodes needs MPI, which then lasts until the process exits.
#[unsafe(no_mangle)]
extern "C" fn MPI_Finalize() -> c_int {
    if Runtime::current().is_some_and(|runtime| runtime.job().placement().n_nodes() > 1) {
        launch::mpi::finalize_at_exit();
        return SUCCESS;
    }
    // SAFETY: it has no preconditions that MPI does not check.
    unsafe { ffi::PMPI_Finalize() }
}
