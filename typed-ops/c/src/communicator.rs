//! Start-up on a communicator that the program passes.

use std::ffi::c_void;

use symheap_core::Result;
use symheap_core::job::{Options, Teams};

/// # Safety
/// `communicator` must point to an `MPI_Comm`.
#[cfg(feature = "mpi")]
pub(crate) unsafe fn start(
    call: &str,
    options: &Options,
    communicator: *const c_void,
) -> Result<Teams> {
    // SAFETY: the caller vouches for the pointer.
    let copy = unsafe { crate::armci::Communicator::duplicate_raw(call, *communicator.cast()) };
    symheap_core::launch::mpi::start_on(options, &*copy)
}

#[cfg(not(feature = "mpi"))]
pub(crate) unsafe fn start(_: &str, _: &Options, _: *const c_void) -> Result<Teams> {
    let message = "a communicator was given, but symheap was built without MPI: install it with \
                   FEATURES=mpi";
    Err(symheap_core::Error::new(symheap_core::ErrorKind::Launch, message))
}
