//! The instruments of a watched job: the race checker, the counters and the trace.
//!
//! Such a job has its windows closed, so every operation leaves the fast path. Each becomes a
//! [`WatchedCall`], which tells this PE's `recorder` what it does. A thread sends the record through a
//! `ring` to PE 0, where another thread feeds all rings to the analysis (`threads.rs`). A job that
//! fails gives those threads a moment to finish (`ending.rs`).

mod call;
mod clock;
mod ending;
mod program;
mod recorder;
mod ring;
mod threads;

use std::cell::Cell;
use std::panic::Location;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::thread::JoinHandle;

pub(crate) use call::{ContextInfo, WatchedCall};
pub(crate) use clock::JobClock;
pub use program::{DebugInfo, OwnAccess, RegionGuard};
pub(crate) use ring::rings_size;

use super::Job;
use crate::analysis::{Analysis, CallDetail, SyncStep, TraceFile};
use crate::base::{AllGatherExt, Result, lock};
use crate::memory::SegmentId;
use program::PrivateMemory;
use recorder::Recorder;
use ring::Rings;

/// Which instruments a job has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct InstrumentChoice {
    pub(crate) checks: bool,
    pub(crate) counts: bool,
    pub(crate) traces: bool,
}

impl InstrumentChoice {
    pub(crate) fn any(self) -> bool {
        self.checks || self.times()
    }

    fn times(self) -> bool {
        self.counts || self.traces
    }
}

thread_local! {
    /// Whether this thread is in a watched call, or is the instruments' own. What it does there is the
    /// library's business, and is not recorded.
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// One PE's instruments.
pub struct Instruments {
    job: Weak<Job>,
    choice: InstrumentChoice,
    clock: JobClock,
    rings: Rings,
    recorder: Mutex<Recorder>,
    private: PrivateMemory,
    debug_info: Option<&'static dyn DebugInfo>,
    streams: AtomicU8,
    has_stopped: AtomicBool,
    /// The sender's, and on PE 0 then the collector's.
    threads: Mutex<Vec<JoinHandle<()>>>,
    /// Tells the collector that all PEs have sent all.
    is_complete: AtomicBool,
}

impl Job {
    /// The instruments, if the job is watched.
    #[inline(always)]
    pub fn instruments(&self) -> Option<&Instruments> {
        self.instruments.as_deref()
    }

    /// Enters the program's `call`, if the job is watched and the call is not part of another.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn watch(&self, call: &str) -> Option<WatchedCall<'_>> {
        let instruments = self.instruments()?;
        std::hint::cold_path();
        WatchedCall::enter(self, instruments, call, Location::caller())
    }

    /// Starts the time of a kernel's `call`, if the job is timed. The checker is not told, as it cannot
    /// see how kernels synchronise.
    #[inline]
    pub(crate) fn time_kernel_call(
        &self,
        call: &'static str,
        detail: CallDetail,
    ) -> Option<WatchedCall<'_>> {
        WatchedCall::in_kernel(self, self.instruments()?, call).inspect(|call| call.begin(detail))
    }
}

impl Instruments {
    /// `scratch` is the size of that segment without the rings, which follow.
    pub(crate) fn new(
        job: Weak<Job>,
        choice: InstrumentChoice,
        clock: JobClock,
        scratch: usize,
        debug_info: Option<&'static dyn DebugInfo>,
    ) -> Self {
        let (recorder, private, streams, has_stopped, threads, is_complete) = Default::default();
        let rings = Rings::at(scratch);
        Self {
            job,
            choice,
            clock,
            rings,
            recorder,
            private,
            debug_info,
            streams,
            has_stopped,
            threads,
            is_complete,
        }
    }

    /// Collective. Opens the trace and starts the threads.
    pub(crate) fn start(job: &Arc<Job>) -> Result<()> {
        let Some(this) = &job.instruments else { return Ok(()) };
        let (placement, is_collector) = (job.placement(), job.placement().my_pe() == 0);
        let path = job.settings.trace.as_ref().filter(|_| is_collector);
        let trace =
            job.bootstrap.agree(path.map(|path| TraceFile::create(path, placement)).transpose())?;
        let analysis = is_collector.then(|| {
            let statics = job.region(SegmentId::Statics).map_or(0, |it| it.own().0.addr());
            let debug_info = this.debug_info;
            let variables = Box::new(move |offset| {
                debug_info?.variable(statics + offset).map(|(name, start)| (name, start - statics))
            });
            let (pes, counts) = (placement.n_pes(), this.choice.counts);
            move || Analysis::new(pes, counts, trace, variables)
        });
        ending::prepare();
        *lock(&this.threads) = job.bootstrap.agree(threads::spawn(job, analysis))?;
        let observer: Weak<Self> = Arc::downgrade(this);
        _ = placement.observer.set(observer);
        Ok(())
    }

    /// Whether the race checker is on.
    #[inline]
    pub fn checks(&self) -> bool {
        self.choice.checks
    }

    fn recorder(&self) -> MutexGuard<'_, Recorder> {
        lock(&self.recorder)
    }

    /// Collective, through `barrier`. Sends the rest of the record, and has PE 0 work it off.
    pub(crate) fn finish(&self, job: &Job, barrier: impl FnOnce()) {
        let mut threads = std::mem::take(&mut *lock(&self.threads)).into_iter();
        let mut join_next = |flag: &AtomicBool| {
            // Pairs with that thread's acquire.
            flag.store(true, Release);
            threads.next().map(|thread| (thread.thread().unpark(), thread.join()));
        };
        join_next(&self.has_stopped);
        job.quiet(None, None);
        barrier();
        join_next(&self.is_complete);
    }

    /// Has this PE's accesses so far replayed before whatever any PE does from now on.
    pub(crate) fn checkpoint(&self, job: &Job) {
        if let Some(call) = WatchedCall::without_site(job, self) {
            call.sync(SyncStep::Release(u32::MAX), true);
        }
    }

    /// The status for a job that the program ends with `status`, at once.
    pub(crate) fn exit_status(&self, job: &Job, status: u8) -> u8 {
        if status != 0 || !self.checks() || job.is_finished() || job.is_abandoned() {
            return status;
        }
        self.checkpoint(job);
        if self.rings.races(job) > 0 { ending::RACED } else { 0 }
    }

    fn has_stopped(&self) -> bool {
        self.has_stopped.load(Relaxed)
    }

    fn is_complete(&self) -> bool {
        self.is_complete.load(Acquire)
    }
}
