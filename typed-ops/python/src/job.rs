//! The start and the end of a job, and what all its handles share.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use symheap_core::base::lock;
use symheap_core::heap::Heaps;
use symheap_core::init::{self, Options, Start, Started, UniqueId};
use symheap_core::ops::Context;
use symheap_core::runtime::Language;
use symheap_core::team::TeamState;

use crate::arguments::{HeapArgument, PeArgument};
use crate::array::LocalArray;
use crate::error::OrRaise;
use crate::interpreter::{self, PythonFrames};
use crate::streams::ProgramStreams;
use crate::world::PyWorld;

pub(crate) struct PythonJob {
    pub(crate) world: Arc<TeamState>,
    pub(crate) node: Arc<TeamState>,
    pub(crate) heaps: Arc<Heaps>,
    pub(crate) is_on_one_node: bool,
    /// The context of a PE's copies to and from its own elements.
    pub(crate) own_context: Context,
    pub(crate) streams: ProgramStreams,
    /// The local sides of non-blocking operations that may not be complete, each with its context's number.
    pub(crate) held: Mutex<Vec<(u64, LocalArray)>>,
    pub(crate) has_gpu_heap: AtomicBool,
}

/// The job that has not finished. It keeps the arrays of pending operations alive, until the process ends if need be.
static RUNNING: Mutex<Option<Py<PyWorld>>> = Mutex::new(None);

/// Passes a value through [`Python::detach`], which stays on its thread. That asks for `Send` only to keep
/// Python's objects out.
struct Detached<T>(T);

// SAFETY: it never changes threads.
unsafe impl<T> Send for Detached<T> {}

impl PythonJob {
    /// Calls `work` without the GIL, so it must not touch a Python object. It raises if a wait was interrupted.
    #[inline]
    pub(crate) fn detached<T>(&self, py: Python, work: impl FnOnce() -> T) -> PyResult<T> {
        let work = Detached(work);
        let Detached(result) = py.detach(|| Detached({ work }.0()));
        interpreter::raise_interrupt().map(|()| result)
    }

    pub(crate) fn has_gpu_heap(&self) -> bool {
        self.has_gpu_heap.load(Relaxed) && !self.world.job().is_finished()
    }

    /// Calls `complete`, which completes the operations of one context or of all, and lets their arrays go.
    pub(crate) fn completing<T>(
        &self,
        py: Python,
        call: &str,
        context: Option<u64>,
        complete: impl FnOnce() -> PyResult<T>,
    ) -> PyResult<T> {
        if self.has_gpu_heap() {
            self.streams.complete(py, self, call)?;
        }
        let is_covered =
            |(id, _): &mut (u64, LocalArray)| context.is_none_or(|context| context == *id);
        let arrays: Vec<_> = lock(&self.held).extract_if(.., is_covered).collect();
        complete().inspect_err(|_| lock(&self.held).extend(arrays))
    }
}

/// Starts a job. `place` is a unique id with this process's rank and the number of ranks.
#[pyfunction]
pub(crate) fn start(
    py: Python,
    heap: Option<HeapArgument>,
    heap_size: Option<usize>,
    check: Option<bool>,
    place: Option<(String, PeArgument, PeArgument)>,
) -> PyResult<Py<PyWorld>> {
    let options = Options {
        heap: heap.map(|heap| heap.0),
        heap_size,
        check,
        language: Language::Python,
        debug_info: Some(&PythonFrames),
        is_interrupted: Some(interpreter::is_interrupted),
        spec: symheap_macros::digest!(),
        ..Options::default()
    };
    let started = py.detach(|| match place {
        Some((id, rank, size)) => init::start_with_id(&options, id.parse(), rank.0, size.0),
        None => init::start(&options).map(|start| match start {
            Start::Joined(started) => started,
            Start::TestPassed => unreachable!("Python does not run under libtest"),
        }),
    });
    let Started { world, node, heaps } = started.or_raise()?;
    let job = PythonJob {
        is_on_one_node: world.is_on_one_node(),
        own_context: Context::new(world.clone()),
        streams: ProgramStreams::default(),
        held: Mutex::default(),
        has_gpu_heap: false.into(),
        world,
        node,
        heaps,
    };
    let world = PyWorld::create(py, job.into())?;
    // In a forked child this is its parent's job, which only the parent may tear down.
    std::mem::forget(lock(&RUNNING).replace(world.clone_ref(py)));
    Ok(world)
}

/// The world of the job that is running.
#[pyfunction]
pub(crate) fn running_world(py: Python) -> Option<Py<PyWorld>> {
    let is_own = |world: &&Py<PyWorld>| !world.get().job().is_inherited();
    lock(&RUNNING).as_ref().filter(is_own).map(|world| world.clone_ref(py))
}

pub(crate) fn forget_finished() {
    let finished = lock(&RUNNING).take_if(|world| world.get().job().is_finished());
    drop(finished);
}

/// Ends the running job over this PE's `report`. It returns if there is no other PE to end.
#[pyfunction]
pub(crate) fn end_with(py: Python, status: u8, report: &str) {
    if let Some(world) = running_world(py) {
        let (job, placement) = (world.get().job(), world.get().job().placement());
        if placement.n_pes() > 1 {
            job.end(status, Some(&format!("PE {} {report}", placement.my_pe())));
        }
    }
}

/// A new id, from which processes can start a job with no launcher. This process must live until they have.
#[pyfunction]
pub(crate) fn unique_id() -> PyResult<String> {
    UniqueId::new().or_raise().map(|id| id.to_string())
}
