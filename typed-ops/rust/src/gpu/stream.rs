//! Operations in the order of a GPU stream.

use std::any::Any;
use std::ffi::c_void;
use std::fmt;
use std::sync::Arc;

use symheap_core::memory::Completion;
use symheap_core::ops::Context;
use symheap_core::ops::gpu as engine;

use super::{Argument, Kernel, Launch};
use crate::buffer::sealed::Outlasts;
use crate::misuse::OrPanic;
use crate::operations::Call;
use crate::{Handle, Result, Sym};

/// A stream of the GPU, and the team whose PEs it addresses. Clones are the same stream.
///
/// Each call enqueues its work and returns at once. The work is complete, and visible to every PE,
/// before the stream's next begins. Its buffers lie in the device or pinned heap, or in
/// a [`DeviceSlice`](super::DeviceSlice); its two sides must not overlap.
///
/// A stream is not ordered with the calls of other handles: [`quiet`](Handle::quiet) those first,
/// and [`synchronize`](Self::synchronize) before the host uses a result. Dropping a stream does not
/// wait. A dropped allocation is not used again until the streams have finished what they held.
///
/// The members of a team enqueue the same collectives in the same order, on the same allocations.
/// Streams whose collectives do not match stop there, and the job ends with a message.
///
/// Every call can be captured in a graph, by [`capture`](Self::capture) or by the vendor's own calls.
///
/// On NVIDIA's GPUs, a wait for `Gt` or `Ge` misses a signal that is 2^63 or more above the value.
#[derive(Clone)]
pub struct Stream {
    pub(crate) shared: Arc<Shared>,
    context: Context,
}

pub(crate) struct Shared {
    stream: engine::CheckedStream,
    /// Whatever keeps another library's stream alive. It is dropped after `stream`.
    #[allow(dead_code, reason = "only some features have such streams")]
    pub(crate) owner: Option<Box<dyn Any + Send + Sync>>,
}

// A dropped allocation is not reused until every stream has passed the work that it then held.
impl<T> Outlasts<Stream> for &Sym<T> {}

impl Stream {
    pub(crate) fn new(
        stream: engine::CheckedStream,
        context: Context,
        owner: Option<Box<dyn Any + Send + Sync>>,
    ) -> Self {
        Self { shared: Arc::new(Shared { stream, owner }), context }
    }

    pub(crate) fn call(&self, name: &'static str) -> Call<'_> {
        Call {
            context: &self.context,
            name,
            completion: Completion::Deferred,
            stream: Some(&self.shared.stream),
        }
    }

    /// The same stream, with the PE numbers and the collectives of `team`. Not collective.
    pub fn on(&self, team: &impl Handle) -> Self {
        Self { shared: self.shared.clone(), context: Context::new(team.context().team().clone()) }
    }

    /// The `hipStream_t` or `cudaStream_t`, for other libraries' work.
    pub fn as_raw(&self) -> *mut c_void {
        self.shared.stream.raw()
    }

    /// Waits until the stream is idle. Not collective. An error, such as a kernel's fault, is in
    /// the driver's words, and leaves the GPU unusable.
    #[track_caller]
    pub fn synchronize(&self) -> Result<()> {
        self.shared.stream.synchronize("synchronize").or_panic(self.context.job())
    }

    /// Completes the operations of the stream's earlier kernels before its later work. Only a kernel that
    /// was launched without [`launch`](Self::launch), and that calls other nodes, needs this.
    #[doc(alias = "rocshmem_quiet_on_stream")]
    #[track_caller]
    pub fn quiet(&self) {
        self.shared.stream.quiet("quiet").or_panic(self.context.job());
    }

    /// Collective. Holds the stream until every PE's has got to its barrier. It returns at once.
    #[doc(alias = "rocshmem_barrier_all_on_stream")]
    #[track_caller]
    pub fn barrier(&self) {
        self.shared.stream.barrier(self.context.team(), "barrier").or_panic(self.context.job());
    }

    /// Enqueues `kernel`. Not collective.
    ///
    /// # Safety
    /// `arguments` must be the kernel's parameters, in number, order and size. The kernel must keep
    /// within the memory that they give it. A team among them must live until the kernel has ended.
    #[track_caller]
    pub unsafe fn launch(
        &self,
        kernel: &Kernel,
        launch: Launch,
        arguments: &[&dyn Argument],
    ) -> Result<()> {
        let stream = &self.shared.stream;
        let mut words = vec![0; arguments.len()];
        let mut pointers = Vec::with_capacity(arguments.len());
        for (argument, word) in arguments.iter().zip(&mut words) {
            pointers.push(argument.pass(stream.job(), word));
        }
        // SAFETY: the values outlive the call, which copies them, and the caller vouches for the rest.
        unsafe {
            stream.launch("launch", &kernel.0, launch.0, &pointers).or_panic(self.context.job())
        }
    }

    /// Records the operations and kernels that `work` enqueues on this stream, and runs none of
    /// them. Not collective.
    #[doc(alias = "cudaStreamBeginCapture", alias = "hipStreamBeginCapture")]
    #[track_caller]
    pub fn capture(&self, work: impl FnOnce()) -> Result<Graph> {
        self.shared.stream.capture("capture", work).or_panic(self.context.job()).map(Graph)
    }

    /// Enqueues the work of `graph`, as if its calls were made again. It is collective where they are.
    ///
    /// # Safety
    /// The graph must come from this job. Its allocations must not have been dropped yet, and its
    /// teams and other buffers must live until this replay has ended.
    #[doc(alias = "cudaGraphLaunch", alias = "hipGraphLaunch")]
    #[track_caller]
    pub unsafe fn replay(&self, graph: &Graph) -> Result<()> {
        // SAFETY: the caller vouches for what the graph uses.
        unsafe { self.shared.stream.replay("replay", &graph.0).or_panic(self.context.job()) }
    }

    symheap_macros::stream_methods!();
}

/// Work that [`Stream::capture`] has recorded, for [`Stream::replay`].
pub struct Graph(engine::GraphExec);

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph").finish_non_exhaustive()
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (me, n) = (self.context.my_pe(), self.context.team().n_pes());
        write!(f, "Stream({:p}, PE {me} of {n})", self.as_raw())
    }
}
