//! One-sided operations in the order of a user's stream. None waits on the host.
//!
//! An operation is complete before the stream's next one begins, so a stream needs no fence. One on
//! another node goes to the proxy, while the stream waits.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use super::GraphExec;
use super::proxy::{Proxy, StreamOperation, StreamWork};
use crate::analysis::CallDetail;
use crate::backend::gpu::{DeviceTransfer, UserStream};
use crate::base::scalar::Scalar;
use crate::base::{Checked, ErrorKind, Result, misuse};
use crate::memory::{Action, Addr, Local, Pattern, Place, Reply, SegmentId, Transfer};
use crate::ops::issue::OperationCheck;
use crate::ops::{Condition, Context, Operation};
use crate::runtime::{Awaited, Job, Wait};

/// A stream of this PE's GPU. PE numbers are those of each call's context or team.
pub struct CheckedStream {
    pub(super) inner: UserStream,
    pub(super) job: Arc<Job>,
}

impl CheckedStream {
    /// A new stream, which does not wait for the default stream.
    pub fn new(job: &Arc<Job>, call: &str) -> Checked<Result<Self>> {
        let tracker = Some(job.node.gpu_streams.clone());
        // SAFETY: there is no stream of the program's.
        let inner = unsafe { UserStream::new(&job.gpu_peers(call)?.gpu, None, tracker) };
        Ok(inner.map(|inner| Self { inner, job: job.clone() }))
    }

    /// The program's stream. If it is `tracked`, allocation and access take its work into account.
    ///
    /// # Safety
    /// `raw` must be null or a stream of this PE's GPU, and outlive the result.
    pub unsafe fn adopt(
        job: &Arc<Job>,
        call: &str,
        raw: *mut c_void,
        tracked: bool,
    ) -> Checked<Self> {
        let tracker = tracked.then(|| job.node.gpu_streams.clone());
        // SAFETY: the caller vouches for the stream.
        let inner = unsafe { UserStream::new(&job.gpu_peers(call)?.gpu, Some(raw), tracker) };
        Ok(Self { inner: job.node.expect(inner), job: job.clone() })
    }

    /// The driver's handle.
    pub fn raw(&self) -> *mut c_void {
        self.inner.get().raw.0
    }

    /// The job.
    pub fn job(&self) -> &Arc<Job> {
        &self.job
    }

    /// Whether what is enqueued now only goes into a graph.
    pub fn is_capturing(&self) -> bool {
        matches!(self.inner.get().capture_id(), Ok(Some(_)))
    }

    pub(super) fn stream(&self, call: &str) -> Checked<&UserStream> {
        self.job.check_running(call).map(|()| &self.inner)
    }

    /// Refuses `call` if the back end has, and ends the job if the driver has failed.
    pub(super) fn expect(&self, call: &str, enqueued: Result<()>) -> Checked<()> {
        match enqueued {
            Ok(()) => Ok(()),
            Err(error) if error.kind() == ErrorKind::Invalid => {
                misuse!("{call} is refused: {error}")
            }
            Err(error) => self.job.node.fail(format_args!("{call} failed: {error}")),
        }
    }

    /// Waits until the stream is idle, and its kernels' operations are complete.
    #[track_caller]
    pub fn synchronize(&self, call: &str) -> Checked<Result<()>> {
        let (stream, site) = (self.stream(call)?.get(), std::panic::Location::caller());
        let _watched = self.job.watch(call).inspect(|call| {
            call.begin(CallDetail::default());
            call.synchronize_stream();
        });
        let (describe, mut idle) = (|| format!("{call}{}", self.job.at(site)), Ok(true));
        self.job.wait(Wait { awaited: Awaited::Stream, describe: &describe }, || {
            idle = stream.is_idle();
            idle != Ok(false)
        });
        Ok(idle.map(|is_idle| _ = is_idle.then(|| self.job.complete_kernels())))
    }

    /// Holds the stream until the operations of its earlier kernels are complete.
    pub fn quiet(&self, call: &str) -> Checked<()> {
        self.expect(call, self.hand_to_proxy(self.stream(call)?, StreamWork::Quiet))
    }

    /// It does nothing in a job on one node.
    pub(super) fn hand_to_proxy(&self, stream: &UserStream, work: StreamWork) -> Result<()> {
        Proxy::of(&self.job).map_or(Ok(()), |proxy| proxy.streams.enqueue(stream.get(), work))
    }

    /// Records what `work` enqueues, and runs none of it.
    pub fn capture(&self, call: &str, work: impl FnOnce()) -> Checked<Result<GraphExec>> {
        Ok(self.stream(call)?.capture(work))
    }

    /// Enqueues the work of `graph`.
    ///
    /// # Safety
    /// All memory, teams and kernels that it uses must be this job's, and live until it is done.
    #[track_caller]
    pub unsafe fn replay(&self, call: &str, graph: &GraphExec) -> Checked<Result<()>> {
        self.job.watch(call).inspect(|call| call.begin_stream_phase(None));
        // SAFETY: the caller vouches for the graph.
        Ok(unsafe { self.stream(call)?.replay(graph) })
    }

    /// The GPU's address for `len` bytes at `place`, which lies on this node.
    pub(super) fn address(&self, call: &str, place: Place, len: usize) -> Checked<*mut u8> {
        let (job, node) = (&self.job, &self.job.node);
        let addr = job.region(place.segment).map(|region| region.at(place.offset));
        let local = || Local { addr, ..node.expect(node.resolve(place, len)) };
        if len == 0 { Ok(ptr::null_mut()) } else { job.address_on_gpu(call, local()) }
    }

    /// Checks that the GPU could reach both sides of an operation on another node, as it must on this one.
    fn check_reach(&self, call: &str, what: Operation<Place>) -> Checked<()> {
        let on_gpu = |local| self.job.address_on_gpu(call, local).map(drop);
        let own = |place| {
            self.address(call, Place { pe: self.job.placement().my_pe(), offset: 0, ..place }, 1)
                .map(drop)
        };
        own(what.place())?;
        match what {
            Operation::Transfer(_, Transfer { local, .. })
            | Operation::Atomic(_, _, Reply::Store(local)) => on_gpu(local),
            Operation::PutSignal(_, put, flag, _) if put.pattern.bytes() == 0 => own(flag),
            Operation::PutSignal(_, put, flag, _) => on_gpu(put.local).and_then(|()| own(flag)),
            _ => Ok(()),
        }
    }

    /// Enqueues a checked operation. A transfer must put or get a run or a grid.
    ///
    /// # Safety
    /// Its local buffer must be valid until the stream has got that far.
    #[inline(never)]
    pub(in crate::ops) unsafe fn enqueue(&self, call: &str, what: Operation<Place>) -> Checked<()> {
        if self.job.placement().local_rank_of(what.place().pe).is_none() {
            self.check_reach(call, what)?;
            let work = StreamWork::OneSided(Arc::new(StreamOperation::new(what)));
            return self.expect(call, self.hand_to_proxy(&self.inner, work));
        }
        let (stream, on_gpu) = (self.inner.get(), |local| self.job.address_on_gpu(call, local));
        // SAFETY: the remote side has been checked, and the caller vouches for the local one.
        let enqueued = unsafe {
            match what {
                Operation::Transfer(_, transfer) if transfer.pattern.bytes() == 0 => Ok(()),
                Operation::Transfer(place, Transfer { action, pattern, local, .. }) => {
                    assert!(matches!(action, Action::Put | Action::Get));
                    assert!(matches!(pattern, Pattern::Run(_) | Pattern::Grid(_)));
                    let remote = self.address(call, place, pattern.remote_span())?;
                    let mut plan = DeviceTransfer::new(action, pattern, remote, on_gpu(local)?);
                    plan.within_host = place.segment != SegmentId::Device && !local.on_device;
                    stream.transfer(plan, 0..pattern.bytes(), ptr::null())
                }
                Operation::Store(place, bytes) => {
                    stream.store(self.address(call, place, bytes.len())?, bytes)
                }
                Operation::Atomic(place, atomic, reply) => {
                    let word = (place, self.address(call, place, atomic.scalar.size())?);
                    let old =
                        if let Reply::Store(old) = reply { on_gpu(old)? } else { ptr::null_mut() };
                    self.job.gpu_peers(call)?.stream_atomic(stream, word, atomic, old)
                }
                Operation::PutSignal(place, put, flag, signal) => {
                    self.enqueue(call, Operation::Transfer(place, put))?;
                    return self.enqueue(call, Operation::Atomic(flag, signal, Reply::Discard));
                }
            }
        };
        self.expect(call, enqueued)
    }

    /// Holds the stream until this PE's `signal` meets the condition.
    #[track_caller]
    pub fn wait(&self, on: &Context, call: &str, signal: Addr, until: Condition) -> Checked<()> {
        let Condition { scalar, cmp, value } = until;
        if scalar != Scalar::unsigned(8) {
            return misuse!("{call} on a stream needs an unsigned signal of 8 bytes");
        }
        let check = OperationCheck { team: on.team(), call, pe: on.my_pe(), stream: Some(self) };
        let word = self.address(call, check.word(signal, scalar)?, 8)?;
        self.job.watch(call).inspect(|call| call.begin_stream_phase(None));
        // SAFETY: the word has been checked.
        self.expect(call, unsafe { self.inner.get().wait(word, cmp, value as u64) })
    }
}

impl Drop for CheckedStream {
    fn drop(&mut self) {
        self.job.node.expect(self.inner.untrack());
    }
}
