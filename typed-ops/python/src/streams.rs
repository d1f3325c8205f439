//! The program's GPU streams: those of PyTorch and CuPy, or any that it names.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use symheap_core::base::{Checked, lock};
use symheap_core::ops::gpu::CheckedStream;

use crate::error::OrRaise;
use crate::handle::HandleState;
use crate::job::PythonJob;

/// A program may make a stream for each step, and each that is remembered is kept alive.
const MOST_REMEMBERED: usize = 64;

/// A function of `symheap._streams`.
pub(crate) fn helper<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    MODULE
        .get_or_try_init(py, || py.import("symheap._streams").map(Bound::unbind))?
        .bind(py)
        .getattr(name)
}

pub(crate) struct ProgramStream {
    pub(crate) engine: CheckedStream,
    /// Whether it may hold operations that are not complete.
    is_used: AtomicBool,
    /// It keeps the stream alive, and so is dropped after `engine`.
    _owner: Py<PyAny>,
}

impl ProgramStream {
    pub(crate) fn synchronize(&self, py: Python, job: &PythonJob, call: &str) -> PyResult<()> {
        // Another thread may enqueue more meanwhile.
        let was_used = self.is_used.swap(false, Relaxed);
        let waited = job.detached(py, || self.engine.synchronize(call));
        self.is_used.fetch_or(was_used && waited.is_err(), Relaxed);
        waited?.or_raise()?.or_raise()
    }
}

/// The streams that a job has met, the latest last.
#[derive(Default)]
pub(crate) struct ProgramStreams(Mutex<Vec<Arc<ProgramStream>>>);

impl ProgramStreams {
    /// `described` is a stream's handle and its owner.
    pub(crate) fn find(
        &self,
        job: &PythonJob,
        call: &str,
        described: &Bound<PyAny>,
    ) -> PyResult<Arc<ProgramStream>> {
        let (raw, owner): (usize, Py<PyAny>) = described.extract()?;
        if let Some(known) = lock(&self.0).iter().rfind(|stream| stream.engine.raw().addr() == raw)
        {
            return Ok(known.clone());
        }
        let raw = std::ptr::with_exposed_provenance_mut(raw);
        // SAFETY: the program has named this stream, and its owner is kept as long.
        let engine =
            unsafe { CheckedStream::adopt(job.world.job(), call, raw, true) }.or_raise()?;
        let stream = Arc::new(ProgramStream { engine, is_used: false.into(), _owner: owner });
        let mut all = lock(&self.0);
        all.push(stream.clone());
        let is_spare = |stream: &Arc<ProgramStream>| {
            Arc::strong_count(stream) == 1 && !stream.is_used.load(Relaxed)
        };
        let forgotten = all
            .iter()
            .position(is_spare)
            .filter(|_| all.len() > MOST_REMEMBERED)
            .map(|oldest| all.remove(oldest));
        // Its owner's destructor may run any Python code.
        drop((all, forgotten));
        Ok(stream)
    }

    fn used(&self) -> Vec<Arc<ProgramStream>> {
        lock(&self.0).iter().filter(|stream| stream.is_used.load(Relaxed)).cloned().collect()
    }

    /// Completes the operations on all streams, but for those that are being captured.
    pub(crate) fn complete(&self, py: Python, job: &PythonJob, call: &str) -> PyResult<()> {
        self.used()
            .iter()
            .filter(|stream| !stream.engine.is_capturing())
            .try_for_each(|stream| stream.synchronize(py, job, call))
    }

    /// Makes it safe to use the operations' results on the stream that DLPack numbers as `consumer`.
    pub(crate) fn await_others(
        &self,
        py: Python,
        job: &PythonJob,
        consumer: Option<isize>,
    ) -> PyResult<()> {
        // DLPack says 1 for CUDA's default stream.
        let consumer = consumer.filter(|&raw| raw != 1).unwrap_or(0).cast_unsigned();
        let is_same = |stream: &Arc<ProgramStream>| stream.engine.raw().addr() == consumer;
        if job.world.job().is_finished() || self.used().iter().all(is_same) {
            return Ok(());
        }
        self.complete(py, job, "__dlpack__")
    }
}

impl HandleState {
    /// The handle's own stream, or else the program's current one.
    pub(crate) fn current_stream(&self, py: Python, call: &str) -> PyResult<Arc<ProgramStream>> {
        match &self.stream {
            Some(stream) => Ok(stream.clone()),
            None => {
                let gpu = self.context.job().gpu_ordinal().map(|(ordinal, _)| ordinal);
                self.job.streams.find(&self.job, call, &helper(py, "current")?.call1((gpu,))?)
            }
        }
    }

    /// The stream that a barrier or a quiet goes on: the handle's own, or the current one if that is being captured.
    pub(crate) fn has_stream_for_barriers(&self, py: Python, call: &str) -> PyResult<bool> {
        Ok(self.stream.is_some()
            || self.job.has_gpu_heap() && self.current_stream(py, call)?.engine.is_capturing())
    }

    /// Has `work` add an operation to [`Self::current_stream`].
    pub(crate) fn enqueue<T>(
        &self,
        py: Python,
        call: &str,
        work: impl FnOnce(&CheckedStream) -> Checked<T>,
    ) -> PyResult<T> {
        let stream = self.current_stream(py, call)?;
        let result = self.job.detached(py, || work(&stream.engine))?.or_raise()?;
        if !stream.engine.is_capturing() {
            stream.is_used.store(true, Relaxed);
            // PyTorch loads each kernel at its first launch, which holds up the whole GPU until the earlier work
            // has ended. That work must not then be waiting for a copy by the proxy.
            if !self.job.is_on_one_node && self.stream.is_none() {
                stream.synchronize(py, &self.job, call)?;
            }
        }
        Ok(result)
    }
}
