//! Python's arrays as memory: symheap's own, and those of any library with the buffer protocol or DLPack.

pub(crate) mod buffer;
pub(crate) mod dlpack;
mod layout;
mod local;

pub(crate) use layout::ArrayLayout;
pub(crate) use local::LocalArray;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

/// A function of `symheap._arrays`, which has what is easier said in Python.
pub(crate) fn helper<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    MODULE
        .get_or_try_init(py, || py.import("symheap._arrays").map(Bound::unbind))?
        .bind(py)
        .getattr(name)
}
