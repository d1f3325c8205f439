//! A lock for all PEs.

use pyo3::prelude::*;
use symheap_core::base::Checked;
use symheap_core::ops::TicketLock;

use crate::error::OrRaise;
use crate::handle::HandleState;
use crate::sym::PySym;

/// A lock for all PEs and their threads, served first come, first served. It is a context manager, and not re-entrant.
#[pyclass(name = "Lock", module = "symheap", frozen)]
pub(crate) struct PyLock {
    pub(crate) world: HandleState,
    pub(crate) word: PySym,
}

impl PyLock {
    fn run<T>(
        &self,
        py: Python,
        call: &'static str,
        work: impl FnOnce(TicketLock) -> Checked<T>,
    ) -> PyResult<T> {
        let lock = TicketLock::in_block(&self.world.context, call, &self.word.block.block);
        self.world.job.detached(py, || work(lock))?.or_raise()
    }
}

#[pymethods]
impl PyLock {
    /// Waits for the lock.
    fn lock(&self, py: Python) -> PyResult<()> {
        self.run(py, "lock", |lock| lock.acquire())
    }

    /// Takes the lock if nobody holds or awaits it, and says whether it has.
    fn try_lock(&self, py: Python) -> PyResult<bool> {
        self.run(py, "try_lock", |lock| lock.try_acquire())
    }

    /// Completes this PE's operations, so that the next holder sees them, and passes the lock on.
    fn unlock(&self, py: Python) -> PyResult<()> {
        self.world
            .job
            .completing(py, "unlock", None, || self.run(py, "unlock", |lock| lock.release()))
    }

    fn __enter__(&self, py: Python) -> PyResult<()> {
        self.lock(py)
    }

    fn __exit__(
        &self,
        py: Python,
        _kind: &Bound<PyAny>,
        _exception: &Bound<PyAny>,
        _traceback: &Bound<PyAny>,
    ) -> PyResult<()> {
        self.unlock(py)
    }
}
