//! The team of all PEs, which allocates and ends the job.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use pyo3::exceptions::PySystemExit;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use symheap_core::base::HeapKind;
use symheap_core::heap::AllocRequest;
use symheap_core::memory::SegmentId;
use symheap_core::ops::{self, Context, gpu};
use symheap_core::runtime::Job;

use crate::arguments::{HeapArgument, Numbers};
use crate::array::{ArrayLayout, LocalArray, helper};
use crate::dtype::{Dtype, DtypeArgument};
use crate::error::{OrRaise, raise};
use crate::handle::{HandleState, PyHandle};
use crate::job::{self, PythonJob};
use crate::lock::PyLock;
use crate::streams;
use crate::sym::{PySym, SymBlock};

/// The team of all PEs, with the default context. As a context manager it finishes the job.
#[pyclass(name = "World", module = "symheap", frozen, extends = PyHandle)]
pub(crate) struct PyWorld(HandleState);

impl PyWorld {
    pub(crate) fn create(py: Python, job: Arc<PythonJob>) -> PyResult<Py<Self>> {
        let state = HandleState::new(&job, Context::new(job.world.clone()));
        Py::new(py, state.clone().into_initializer().add_subclass(Self(state)))
    }

    pub(crate) fn job(&self) -> &Job {
        self.0.context.job()
    }

    fn allocate(
        &self,
        py: Python,
        dtype: &'static Dtype,
        shape: &[isize],
        heap: Option<HeapKind>,
        align: Option<usize>,
    ) -> PyResult<PySym> {
        let (job, layout) = (&self.0.job, ArrayLayout::contiguous(shape, dtype.size));
        if shape.iter().any(|&count| count < 0) {
            return raise!(
                PyValueError,
                "alloc of the shape {}, which has a negative count",
                layout.describe()
            );
        }
        let kind = heap.or(self.job().chosen_heap()).unwrap_or_default();
        if kind != HeapKind::Host && !job.has_gpu_heap() {
            streams::helper(py, "make_device_current")?.call0()?;
            self.0.collective(py, |world| gpu::open(world, "alloc"))?;
        }
        // A bad alignment stays as it is, for the engine to refuse.
        let align = align
            .filter(|&align| !align.is_power_of_two() || align > dtype.align)
            .unwrap_or(dtype.align);
        let request =
            AllocRequest { element: dtype.element(), count: layout.len(), align, kind: Some(kind) };
        let block =
            self.0.collective(py, |world| job.heaps.allocate(world, "alloc", request, None))?;
        job.has_gpu_heap.fetch_or(kind != HeapKind::Host, Relaxed);
        Ok(PySym::new(
            SymBlock { block, own: HandleState::new(job, job.own_context.clone()) },
            dtype,
            shape,
        ))
    }
}

#[pymethods]
impl PyWorld {
    /// The team of the PEs on this node, which share memory.
    fn node(&self, py: Python) -> PyResult<Py<PyHandle>> {
        self.0.on(py, self.0.job.node.clone())
    }

    /// Collective over `pes` alone, among which is this PE. They form a team, in that order.
    fn team_of(&self, py: Python, pes: Numbers) -> PyResult<Py<PyHandle>> {
        self.0
            .on(py, self.0.collective(py, |world| ops::team_of(world, "team_of", &pes.0).map(Ok))?)
    }

    /// The bytes in each PE's host heap.
    fn heap_size(&self) -> usize {
        self.job().region(SegmentId::Host).map_or(0, |heap| heap.own().1)
    }

    /// Collective. Allocates zeroes on each PE. All must ask for the same, and peers may use the array on return.
    #[pyo3(signature = (shape, dtype, *, heap = None, align = None))]
    fn alloc(
        &self,
        shape: &Bound<PyAny>,
        dtype: DtypeArgument,
        heap: Option<HeapArgument>,
        align: Option<usize>,
    ) -> PyResult<PySym> {
        let py = shape.py();
        let shape: Vec<isize> = helper(py, "resolve_shape")?
            .call1((PyTuple::new(py, [shape])?, py.None()))?
            .extract()?;
        self.allocate(py, dtype.0, &shape, heap.map(|heap| heap.0), align)
    }

    /// Collective. `alloc`, filled with this PE's `contents`.
    #[pyo3(signature = (contents, dtype = None, *, heap = None, align = None))]
    fn alloc_from(
        &self,
        contents: &Bound<PyAny>,
        dtype: Option<DtypeArgument>,
        heap: Option<HeapArgument>,
        align: Option<usize>,
    ) -> PyResult<PySym> {
        let (py, array) =
            (contents.py(), LocalArray::source(contents, dtype.map(|dtype| dtype.0))?);
        let sym =
            self.allocate(py, array.dtype, &array.layout.shape, heap.map(|heap| heap.0), align)?;
        sym.write_array(py, array)?;
        self.0.barrier(py, "alloc_from", false).map(|()| sym)
    }

    /// Collective. Allocates a lock that all PEs share.
    fn alloc_lock(&self, py: Python) -> PyResult<PyLock> {
        let word = self.allocate(py, Dtype::bool(), &[8], Some(HeapKind::Host), Some(8))?;
        Ok(PyLock { world: self.0.clone(), word })
    }

    /// Collective. Completes the operations of all this PE's contexts, and waits for all PEs.
    fn barrier_all(&self, py: Python) -> PyResult<()> {
        self.0.barrier(py, "barrier_all", true)
    }

    /// Collective. Waits for all PEs, and completes no operation.
    fn sync_all(&self, py: Python) -> PyResult<()> {
        self.0.barrier(py, "sync_all", false)
    }

    /// Ends all PEs, wherever they are, with `status` as the job's exit status. Not collective.
    fn global_exit(&self, py: Python, status: u8) -> PyResult<()> {
        py.import("symheap._failures")?.call_method0("flush_output")?;
        self.0.job.detached(py, || self.job().exit(status, None))
    }

    /// Collective. Completes all operations and ends the job, after which another can start.
    ///
    /// Each PE can still use its own elements of the arrays that are alive.
    fn finish(&self, py: Python) -> PyResult<()> {
        let job = &self.0.job;
        let finished = job.completing(py, "finish", None, || {
            job.detached(py, || ops::finish(&job.world, "finish"))?.or_raise()
        });
        job::forget_finished();
        finished
    }

    fn __enter__(this: Bound<Self>) -> Bound<Self> {
        this
    }

    /// After an exception the other PEs may be anywhere, so the job is left for that to end.
    fn __exit__(
        &self,
        py: Python,
        _kind: &Bound<PyAny>,
        exception: &Bound<PyAny>,
        _traceback: &Bound<PyAny>,
    ) -> PyResult<()> {
        let is_success = exception.is_none()
            || exception.is_instance_of::<PySystemExit>()
                && !exception.getattr("code")?.is_truthy()?;
        let finishes = !self.job().is_finished() && (is_success || self.0.job.world.n_pes() == 1);
        if finishes { self.finish(py) } else { Ok(()) }
    }
}
