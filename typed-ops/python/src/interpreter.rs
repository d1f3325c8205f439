//! What the engine asks of the interpreter: the program's source lines, and its interrupts.

use std::cell::Cell;
use std::sync::{LazyLock, Mutex};

use indexmap::IndexSet;
use pyo3::prelude::*;
use pyo3::types::PyString;
use symheap_core::base::lock;
use symheap_core::runtime::DebugInfo;

/// Finds a caller among the frames of the thread.
#[derive(Debug)]
pub(crate) struct PythonFrames;

/// Each `file:line` so far. The engine may ask for one while it holds a lock, so that must not need the GIL.
static LINES: LazyLock<Mutex<IndexSet<String>>> = LazyLock::new(Mutex::default);

impl DebugInfo for PythonFrames {
    fn caller(&self, _call: &str) -> usize {
        let line = Python::try_attach(|py| calling_line(py).ok()).flatten();
        lock(&LINES).insert_full(line.unwrap_or_default()).0
    }

    fn line(&self, caller: usize) -> String {
        lock(&LINES).get_index(caller).cloned().unwrap_or_default()
    }
}

/// The innermost line that is the program's own. A signal's handler could raise in Python code or in `str`, and
/// that would be lost, so this uses neither.
fn calling_line(py: Python) -> PyResult<String> {
    let mut frame = py.import("sys")?.call_method0("_getframe")?;
    loop {
        let module: String =
            frame.getattr("f_globals")?.call_method1("get", ("__name__", ""))?.extract()?;
        if !["symheap.", "torch.distributed."].iter().any(|library| module.starts_with(library)) {
            let file = frame.getattr("f_code")?.getattr("co_filename")?.cast_into::<PyString>()?;
            return Ok(format!(
                "{}:{}",
                file.to_string_lossy(),
                frame.getattr("f_lineno")?.extract::<usize>()?
            ));
        }
        frame = frame.getattr("f_back")?;
    }
}

thread_local! {
    /// What a signal's handler has raised during this thread's call.
    static INTERRUPT: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// Runs the handlers of pending signals, and says whether one has raised.
pub(crate) fn is_interrupted() -> bool {
    let raised =
        INTERRUPT.take().or_else(|| Python::try_attach(|py| py.check_signals().err()).flatten());
    raised.map(|error| INTERRUPT.set(Some(error))).is_some()
}

/// Raises what has interrupted the call that has just returned.
#[inline]
pub(crate) fn raise_interrupt() -> PyResult<()> {
    INTERRUPT.take().map_or(Ok(()), Err)
}
