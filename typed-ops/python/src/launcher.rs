//! The engine's supervisor, for `python -m symheap`.

use std::ffi::OsString;
use std::process::Command;

use pyo3::prelude::*;
use symheap_core::base::say;
use symheap_core::init::{self, Supervisor};

use crate::error::OrRaise;

/// Runs `program` as `pes` PEs, and gives the job's exit status. This process passes its signals on from then on.
#[pyfunction]
pub(crate) fn supervise(
    py: Python,
    pes: usize,
    program: OsString,
    arguments: Vec<OsString>,
) -> PyResult<u8> {
    let supervisor =
        Supervisor { forward_signals: true, whole_lines: true, ..Supervisor::new(pes) };
    let command = |_| {
        let mut command = Command::new(&program);
        command.args(&arguments);
        command
    };
    let outcome = py.detach(|| supervisor.run(command)).or_raise()?;
    outcome.cause.as_deref().map(say);
    Ok(outcome.status)
}

/// Whether symheap's own launcher started this process.
#[pyfunction]
pub(crate) fn is_supervised() -> bool {
    init::is_supervised()
}
