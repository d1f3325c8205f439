//! The native part of the Python package `symheap`.
//!
//! A generated method makes a `PythonCall`, and passes it to a function of `operations`. That turns Python's
//! arrays into addresses (`array`), and has the call choose between the host and a GPU stream. The
//! engine does the checks. The rest of the package is in `python/symheap`.

mod arguments;
mod array;
mod call;
mod dtype;
mod error;
mod handle;
mod interpreter;
mod job;
mod launcher;
mod lock;
mod operations;
mod streams;
mod sym;
mod world;

/// The native part of symheap. Use it through the package.
#[pyo3::pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use crate::{
        arguments::{PyCmp, PySignal},
        dtype::dtypes,
        error::Error,
        handle::{PyHandle, PyOperations},
        job::{end_with, running_world, start, unique_id},
        launcher::{is_supervised, supervise},
        lock::PyLock,
        sym::PySym,
        world::PyWorld,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
