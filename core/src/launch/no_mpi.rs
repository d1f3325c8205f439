//! What a build without feature `mpi` says to an MPI launcher.

use super::{Bootstrap, MpiLauncher};
use crate::{Error, ErrorKind, Result};

pub(super) fn is_initialized() -> bool {
    false
}

pub(super) fn join_world(launcher: Option<MpiLauncher>) -> Result<Box<dyn Bootstrap>> {
    let sign = launcher.map_or("", |launcher| launcher.sign);
    let message = format!(
        "an MPI launcher started this program ({sign} is set), but symheap was built without MPI: \
         enable its feature `mpi`, or start the program with SYMHEAP_PES or oshrun"
    );
    Err(Error::new(ErrorKind::Launch, message))
}
