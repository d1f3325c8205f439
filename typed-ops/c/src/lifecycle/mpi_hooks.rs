//! MPI's start and end, for unchanged programs that call MPI as well.
//!
//! OpenSHMEM lets a program start and end the two libraries in any order. This library is linked
//! ahead of MPI's, and stands in for those calls: a second start does nothing, and an end is put off
//! while the job needs MPI. It defines the `PMPI_` names too, since Fortran's bindings and preloaded
//! profilers call those. Each passes the call on to the next library that defines its name.

use std::ffi::{c_char, c_int};

use mpi::{environment, ffi};
use symheap_core::init;
use symheap_core::init::mpi::Finalize;

use super::variables;
use crate::base::library::{Library, fail};
use crate::base::symbol::next;

const SUCCESS: c_int = ffi::MPI_SUCCESS as c_int;

type Argv = *mut *mut *mut c_char;
type Init = unsafe extern "C" fn(*mut c_int, Argv) -> c_int;
type InitThread = unsafe extern "C" fn(*mut c_int, Argv, c_int, *mut c_int) -> c_int;

macro_rules! stand_in {
    ($prefix:literal) => {
        const _: () = {
            #[unsafe(export_name = concat!($prefix, "_Init"))]
            unsafe extern "C" fn init(argc: *mut c_int, argv: Argv) -> c_int {
                // SAFETY: the arguments are the caller's.
                unsafe { start(concat!($prefix, "_Init\0"), argc, argv) }
            }

            #[unsafe(export_name = concat!($prefix, "_Init_thread"))]
            unsafe extern "C" fn init_thread(
                argc: *mut c_int,
                argv: Argv,
                required: c_int,
                provided: *mut c_int,
            ) -> c_int {
                // SAFETY: the arguments are the caller's.
                unsafe {
                    start_threaded(
                        concat!($prefix, "_Init_thread\0"),
                        argc,
                        argv,
                        required,
                        provided,
                    )
                }
            }

            #[unsafe(export_name = concat!($prefix, "_Finalize"))]
            extern "C" fn finalize() -> c_int {
                end(concat!($prefix, "_Finalize\0"))
            }
        };
    };
}

stand_in!("MPI");
stand_in!("PMPI");

unsafe fn start(name: &str, argc: *mut c_int, argv: Argv) -> c_int {
    // SAFETY: the type is that of the name, and the arguments are the caller's.
    if is_started("MPI_Init") { SUCCESS } else { unsafe { next::<Init>(name)(argc, argv) } }
}

/// A job on several nodes needs `MPI_THREAD_MULTIPLE`, and the standard allows a level above the one
/// asked for.
unsafe fn start_threaded(
    name: &str,
    argc: *mut c_int,
    argv: Argv,
    required: c_int,
    provided: *mut c_int,
) -> c_int {
    // SAFETY: the arguments are the caller's, but for a level that is one of MPI's constants.
    unsafe {
        if is_started("MPI_Init_thread") {
            return ffi::PMPI_Query_thread(provided);
        }
        let required =
            if variables::ask_for_threads() { ffi::RSMPI_THREAD_MULTIPLE } else { required };
        next::<InitThread>(name)(argc, argv, required, provided)
    }
}

fn end(name: &str) -> c_int {
    // SAFETY: the type is that of the name, and the call has no preconditions that MPI does not check.
    unsafe {
        let finalize = next::<Finalize>(name);
        if init::mpi::defer_finalize(finalize) { SUCCESS } else { finalize() }
    }
}

/// Whether an earlier `shmem_init` has done what `call` asks for.
fn is_started(call: &str) -> bool {
    // This keeps the constructor in a program that links statically.
    std::hint::black_box(&variables::ON_LOAD);
    if environment::is_initialized() {
        return Library::has_started() && !environment::is_finalized();
    }
    init::check_mpi_allowed().unwrap_or_else(|error| fail(format_args!("{call}: {error}")));
    false
}
