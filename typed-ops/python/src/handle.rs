//! Handles: a team with a context, and perhaps a stream.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use pyo3::prelude::*;
use symheap_core::base::{Checked, Result, lock};
use symheap_core::ops::{self, Context};
use symheap_core::team::TeamState;

use crate::arguments::PeArgument;
use crate::array::LocalArray;
use crate::error::OrRaise;
use crate::job::PythonJob;
use crate::streams::{self, ProgramStream};
use crate::sym::PySym;

/// A context that holds so many arrays completes its operations by itself.
const MOST_HELD: usize = 1 << 14;

#[derive(Clone)]
pub(crate) struct HandleState {
    pub(crate) job: Arc<PythonJob>,
    pub(crate) context: Context,
    /// It tells the context from the process's others.
    id: u64,
    /// The stream that carries all its calls, if it was made for one.
    pub(crate) stream: Option<Arc<ProgramStream>>,
}

impl HandleState {
    pub(crate) fn new(job: &Arc<PythonJob>, context: Context) -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        Self { job: job.clone(), context, id: MADE.fetch_add(1, Relaxed), stream: None }
    }

    pub(crate) fn into_initializer(self) -> PyClassInitializer<PyHandle> {
        PyClassInitializer::from(PyOperations(self.clone())).add_subclass(PyHandle(self))
    }

    /// A handle on `team`, with a new context.
    pub(crate) fn on(&self, py: Python, team: Arc<TeamState>) -> PyResult<Py<PyHandle>> {
        Py::new(py, Self::new(&self.job, Context::new(team)).into_initializer())
    }

    /// Runs a collective call of the engine that the environment may refuse.
    pub(crate) fn collective<T>(
        &self,
        py: Python,
        work: impl FnOnce(&TeamState) -> Checked<Result<T>>,
    ) -> PyResult<T> {
        self.job.detached(py, || work(self.context.team()))?.or_raise()?.or_raise()
    }

    pub(crate) fn quiet(&self, py: Python, call: &'static str) -> PyResult<()> {
        if self.has_stream_for_barriers(py, call)? {
            return self.enqueue(py, call, |stream| stream.quiet(call));
        }
        self.job.completing(py, call, Some(self.id), || {
            match self.job.is_on_one_node && !self.job.has_gpu_heap() {
                true => {
                    self.context.quiet(call);
                    Ok(())
                }
                false => self.job.detached(py, || self.context.quiet(call)),
            }
        })
    }

    /// A barrier, or unless it `completes` a sync.
    pub(crate) fn barrier(&self, py: Python, call: &'static str, completes: bool) -> PyResult<()> {
        let team = self.context.team();
        if self.has_stream_for_barriers(py, call)? {
            return self.enqueue(py, call, |stream| stream.barrier(team, call));
        }
        if !completes {
            return self.job.detached(py, || ops::sync(team, call))?.or_raise();
        }
        self.job.completing(py, call, None, || {
            self.job.detached(py, || ops::barrier(team, call))?.or_raise()
        })
    }

    /// Keeps `array` until this context's operations are complete.
    pub(crate) fn hold(&self, py: Python, array: LocalArray) -> PyResult<()> {
        let mut held = lock(&self.job.held);
        held.push((self.id, array));
        let is_full = held.len().is_multiple_of(MOST_HELD);
        drop(held);
        if is_full { self.quiet(py, "quiet") } else { Ok(()) }
    }
}

/// The operations of the spec. Every handle has them.
#[pyclass(name = "Operations", module = "symheap", frozen, subclass)]
pub(crate) struct PyOperations(HandleState);

symheap_macros::python_methods!(PyOperations);

/// A team with a context. PE numbers are the team's, and collectives are over it.
#[pyclass(name = "Handle", module = "symheap", frozen, subclass, extends = PyOperations)]
pub(crate) struct PyHandle(HandleState);

#[pymethods]
impl PyHandle {
    /// This PE's number in the team.
    fn my_pe(&self) -> usize {
        self.0.context.my_pe()
    }

    /// The number of PEs in the team.
    fn n_pes(&self) -> usize {
        self.0.context.team().n_pes()
    }

    /// The number in `other`'s team of this team's PE `pe`, if it is in both.
    fn translate(&self, pe: PeArgument, other: &Self) -> Option<usize> {
        self.0.context.team().translate(pe.0, other.0.context.team())
    }

    /// The number of the node that PE `pe` runs on. The job's nodes count from 0.
    fn node_of(&self, pe: PeArgument) -> PyResult<usize> {
        let pe = self.0.context.team().check_pe("node_of", "for", pe.0).or_raise()?;
        Ok(self.0.context.job().placement().node_of(pe))
    }

    /// A new context on the team, whose operations are ordered and completed apart from all others.
    fn ctx(&self, py: Python) -> PyResult<Py<Self>> {
        self.0.on(py, self.0.context.team().clone())
    }

    /// This handle with all its calls on `stream`, also its barriers and those on the pinned heap.
    ///
    /// `stream` is one of PyTorch or CuPy, or the driver's handle. By default it is the current one.
    #[pyo3(signature = (stream = None))]
    fn on_stream(&self, py: Python, stream: Option<Bound<PyAny>>) -> PyResult<Py<Self>> {
        let stream = match stream {
            Some(stream) => self.0.job.streams.find(
                &self.0.job,
                "on_stream",
                &streams::helper(py, "describe")?.call1((stream,))?,
            ),
            None => self.0.current_stream(py, "on_stream"),
        };
        Py::new(py, HandleState { stream: Some(stream?), ..self.0.clone() }.into_initializer())
    }

    /// Has this handle's later operations take effect after its earlier ones, at each PE.
    fn fence(&self, py: Python) -> PyResult<()> {
        let HandleState { job, context, .. } = &self.0;
        if self.0.has_stream_for_barriers(py, "fence")? {
            return Ok(());
        }
        if job.has_gpu_heap() {
            job.streams.complete(py, job, "fence")?;
        }
        job.detached(py, || context.fence("fence"))
    }

    /// Completes this handle's operations, and makes them visible to all PEs.
    fn quiet(&self, py: Python) -> PyResult<()> {
        self.0.quiet(py, "quiet")
    }

    /// Call this in a polling loop of your own. It lets other processes run, and serves other nodes.
    fn relax(&self, py: Python) -> PyResult<()> {
        self.0.job.detached(py, || self.0.context.job().relax("relax"))
    }

    /// Collective. Completes the operations of all this PE's contexts, and waits for the team.
    fn barrier(&self, py: Python) -> PyResult<()> {
        self.0.barrier(py, "barrier", true)
    }

    /// Collective. Waits for the team, and completes no operation.
    fn sync(&self, py: Python) -> PyResult<()> {
        self.0.barrier(py, "sync", false)
    }

    /// The address in this process of `view` on PE `pe`, if that is on this node. In the device heap it is a GPU's.
    fn ptr(&self, view: &PySym, pe: PeArgument) -> PyResult<Option<usize>> {
        let (context, at) = (&self.0.context, view.addr());
        let world_pe = context.team().check_pe("ptr", "for", pe.0).or_raise()?;
        let is_own = Arc::ptr_eq(&view.block.own.job, &self.0.job);
        let address =
            context.pointer(at, 1, pe.0).or_else(|| context.job().device_address(at, world_pe));
        Ok(address.filter(|_| is_own).map(<*mut u8>::expose_provenance))
    }

    /// A context manager for a region with this `name` in the trace of `SYMHEAP_TRACE`.
    fn region(&self, name: String) -> PyRegion {
        PyRegion(self.0.job.clone(), name)
    }

    /// Collective. The PEs that pass the same `color` form a team, in the order of `key` and then of their numbers here.
    #[pyo3(signature = (color, key = 0))]
    fn split(&self, py: Python, color: Option<u64>, key: i64) -> PyResult<Option<Py<Self>>> {
        self.0
            .collective(py, |team| ops::split(team, "split", color, key))?
            .map(|team| self.0.on(py, team))
            .transpose()
    }

    /// Collective. Another team of the same PEs, for the collectives of a second thread.
    fn duplicate(&self, py: Python) -> PyResult<Py<Self>> {
        let team = self.0.collective(py, |team| ops::split(team, "duplicate", Some(0), 0))?;
        self.0.on(py, team.expect("a PE with a colour is a member"))
    }

    /// Collective. The `size` PEs `start`, `start + stride` and so on form a team, in that order.
    fn split_strided(
        &self,
        py: Python,
        start: PeArgument,
        stride: isize,
        size: usize,
    ) -> PyResult<Option<Py<Self>>> {
        let team = self.0.collective(py, |team| {
            ops::split_strided(team, "split_strided", start.0, stride, size)
        })?;
        team.map(|team| self.0.on(py, team)).transpose()
    }

    /// Collective. Lays the PEs out in rows of `width`, and gives this PE's row and column.
    fn split_2d(&self, py: Python, width: usize) -> PyResult<(Py<Self>, Py<Self>)> {
        let [row, column] = self.0.collective(py, |team| ops::split_2d(team, "split_2d", width))?;
        Ok((self.0.on(py, row)?, self.0.on(py, column)?))
    }

    fn __repr__(this: &Bound<Self>) -> PyResult<String> {
        Ok(format!(
            "{}(PE {} of {})",
            this.get_type().name()?,
            this.get().my_pe(),
            this.get().n_pes()
        ))
    }
}

/// A region of the trace.
#[pyclass(name = "Region", module = "symheap", frozen)]
struct PyRegion(Arc<PythonJob>, String);

impl PyRegion {
    fn mark(&self, name: Option<&str>) {
        let job = self.0.world.job();
        job.instruments().inspect(|instruments| instruments.region(job, name));
    }
}

#[pymethods]
impl PyRegion {
    fn __enter__(&self) {
        self.mark(Some(&self.1));
    }

    fn __exit__(&self, _kind: &Bound<PyAny>, _exception: &Bound<PyAny>, _traceback: &Bound<PyAny>) {
        self.mark(None);
    }
}
