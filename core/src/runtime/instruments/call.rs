//! One call of the program, and how each kind of call is recorded.

use std::cell::Cell;
use std::ops::Range;
use std::panic::Location;
use std::sync::atomic::Ordering::Relaxed;

use super::program::{checker_thread, timeline_thread};
use super::recorder::Recording;
use super::{IS_INSIDE, Instruments};
use crate::analysis::{
    AccessInfo, AtomicType, ByteSet, CallDetail, CallSite, CheckStep, CollectiveId, ContextId,
    Effect, JobAddress, Observation, Route, SyncStep, TimedMark,
};
use crate::base::digest;
use crate::base::scalar::{Kind, Scalar};
use crate::memory::{
    Action, Atomic, AtomicOp, Completion, Local, Pattern, Place, Reply, SegmentId, Transfer,
};
use crate::runtime::{Job, Language, Operation};

/// The checker keeps so many clocks for locks and other objects. Two that share one only seem to order more.
const OBJECTS: u64 = 1 << 16;

/// States of a PE whose streams have synchronised with others.
const STREAMS_BUSY: u8 = 1;
const STREAMS_DONE: u8 = 2;

/// What the checker must know of the context of a one-sided call.
#[derive(Clone, Copy)]
pub(crate) struct ContextInfo {
    pub(crate) id: ContextId,
    /// Whether each call is as if behind a fence, and accumulates are atomic, as in ARMCI.
    pub(crate) in_order: bool,
    pub(crate) on_node_team: bool,
}

/// While this lives, the thread is inside the library, and other calls are not recorded.
pub(crate) struct WatchedCall<'a> {
    job: &'a Job,
    instruments: &'a Instruments,
    site: u32,
    is_timed: Cell<bool>,
    /// The word that has ended its wait.
    seen: Cell<Option<JobAddress>>,
}

impl Drop for WatchedCall<'_> {
    #[inline(never)]
    fn drop(&mut self) {
        if self.is_timed.get() {
            self.mark(TimedMark::End(self.seen.get()));
        }
        IS_INSIDE.set(false);
    }
}

impl Instruments {
    pub(super) fn recording<'a>(&'a self, job: &'a Job) -> Recording<'a> {
        Recording { recorder: self.recorder(), job, rings: self.rings }
    }
}

impl<'a> WatchedCall<'a> {
    /// `location` is the caller's if the program is in Rust.
    #[inline(never)]
    pub(super) fn enter(
        job: &'a Job,
        instruments: &'a Instruments,
        call: &str,
        location: &Location,
    ) -> Option<Self> {
        let mut this = Self::without_site(job, instruments)?;
        match instruments.debug_info {
            Some(debug_info) => this.set_site(call, debug_info.caller(call)),
            None => {
                let address = [call.as_ptr().addr(), std::ptr::from_ref(location).addr()];
                let line = || format!("{}:{}", location.file(), location.line());
                this.site =
                    this.recording().site(address, || CallSite { call: call.into(), line: line() });
            }
        }
        Some(this)
    }

    #[inline(never)]
    pub(super) fn in_kernel(
        job: &'a Job,
        instruments: &'a Instruments,
        call: &'static str,
    ) -> Option<Self> {
        let mut this = Self::without_site(job, instruments)?;
        let site = || CallSite { call: call.into(), line: "a kernel".into() };
        this.site = this.recording().site([call.as_ptr().addr(), 0], site);
        Some(this)
    }

    #[inline]
    pub(super) fn without_site(job: &'a Job, instruments: &'a Instruments) -> Option<Self> {
        if instruments.has_stopped() || job.node.is_forked() || IS_INSIDE.replace(true) {
            return None;
        }
        Some(Self { job, instruments, site: 0, is_timed: false.into(), seen: None.into() })
    }

    /// Makes it the `call` at the program's `instruction`.
    #[inline]
    pub(super) fn set_site(&mut self, call: &str, instruction: usize) {
        let line =
            || self.instruments.debug_info.map(|it| it.line(instruction)).unwrap_or_default();
        let describe = || CallSite { call: call.into(), line: line() };
        self.site = self.recording().site([call.as_ptr().addr(), instruction], describe);
    }

    /// Starts its time, if the job is timed.
    #[inline]
    pub(crate) fn begin(&self, detail: CallDetail) {
        if self.instruments.choice.times() {
            self.is_timed.set(true);
            self.mark(TimedMark::Begin(self.site, detail));
        }
    }

    /// Records `operation` around `run`, which carries it out. On a stream it counts as complete.
    pub(crate) fn one_sided<T>(
        &self,
        context: ContextInfo,
        operation: Operation<Place>,
        on_stream: bool,
        run: impl FnOnce() -> T,
    ) -> T {
        use Operation::{Atomic, PutSignal, Store, Transfer};
        let (place, bytes) = (operation.place(), operation.bytes());
        let flag = match operation {
            Transfer(_, it) => (it.action != Action::Get).then_some(place),
            Store(..) => Some(place),
            Atomic(_, it, _) => (it.op != AtomicOp::Fetch).then_some(place),
            PutSignal(_, _, flag, _) => Some(flag),
        };
        let (target, flag) = (Some(place.pe as u32), flag.map(Into::into));
        self.begin(CallDetail { bytes, target, flag, collective: None });
        if !self.instruments.checks() {
            return run();
        }
        let call = OneSided { call: self, context, on_stream, target: place.pe as u32 };
        match operation {
            Transfer(place, transfer) => call.transfer(place, transfer, None),
            Store(place, bytes) => {
                call.remote(place, Pattern::Run(bytes.len()), Effect::Write, true, None)
            }
            PutSignal(place, put, flag, signal) => {
                call.transfer(place, put, Some(flag.into()));
                let update = Effect::Update(call.atomic_type(signal.scalar));
                call.remote(
                    flag,
                    Pattern::Run(signal.scalar.size()),
                    update,
                    true,
                    Some(flag.into()),
                );
            }
            Atomic(place, atomic, reply) => return call.atomic(place, atomic, reply, run),
        }
        run()
    }

    /// Records that a wait or a test has seen the `len` bytes at `word` meet its condition.
    pub(crate) fn saw(&self, word: Place, len: usize) {
        self.seen.set(Some(word.into()));
        self.run_of_bytes(word.into(), len, Effect::Wait);
    }

    /// Ends a wait, after which the program is likely to use what it has waited for.
    pub(crate) fn end_wait(&self) {
        if self.instruments.checks() {
            self.recording().end_run();
        }
    }

    pub(crate) fn fence(&self, context: ContextId) {
        self.sync(SyncStep::Fence(context), false);
    }

    /// Records the completion of one context or all, to one world PE or all.
    pub(crate) fn quiet(&self, context: Option<ContextId>, pe: Option<usize>) {
        self.sync(SyncStep::Quiet(context, pe.map(|pe| pe as u32)), false);
        if self.instruments.checks() && pe.is_none() {
            self.instruments.private.complete(context);
        }
    }

    /// Records, after the fact, that this PE has taken the lock whose queue is at `lock`.
    pub(crate) fn acquire(&self, lock: Place) {
        self.seen.set(Some(lock.into()));
        self.sync(SyncStep::Acquire(object(JobAddress::from(lock))), true);
    }

    /// Records, before the fact, that this PE releases that lock.
    pub(crate) fn release(&self, lock: Place) {
        self.begin(CallDetail { flag: Some(lock.into()), ..CallDetail::default() });
        self.quiet(None, None);
        self.sync(SyncStep::Release(object(JobAddress::from(lock))), true);
    }

    /// Enters a collective on `bytes`. If this member `contributes`, all others learn what it knows.
    pub(crate) fn arrive(&self, id: CollectiveId, bytes: usize, contributes: bool) {
        self.begin(CallDetail { bytes, collective: Some(id), ..CallDetail::default() });
        if contributes {
            self.sync(SyncStep::Arrive(id), true);
        }
    }

    pub(crate) fn leave(&self, id: CollectiveId) {
        self.sync(SyncStep::Leave(id), true);
    }

    /// Records that a stream has been given a collective, or else has been given a wait or a graph.
    pub(crate) fn begin_stream_phase(&self, collective: Option<CollectiveId>) {
        let unique = || digest((self.job.placement().my_pe(), self.instruments.clock.now()));
        self.instruments.streams.store(STREAMS_BUSY, Relaxed);
        self.sync(SyncStep::StreamPhase(collective.map_or_else(unique, digest)), false);
    }

    /// Records that the host has waited for a stream.
    pub(crate) fn synchronize_stream(&self) {
        _ = self.instruments.streams.compare_exchange(STREAMS_BUSY, STREAMS_DONE, Relaxed, Relaxed);
    }

    /// Records a barrier of so many `pes`. After one of all, PEs whose streams are done are in step again.
    pub(crate) fn end_stream_phase(&self, pes: usize) {
        let streams = &self.instruments.streams;
        if pes == self.job.placement().n_pes()
            && streams.compare_exchange(STREAMS_DONE, 0, Relaxed, Relaxed).is_ok()
        {
            self.sync(SyncStep::StreamPhase(0), false);
        }
    }

    /// Names a new block of elements of `element` bytes, which all PEs have or only `Some` PE.
    pub(crate) fn new_block(
        &self,
        pe: Option<usize>,
        segment: SegmentId,
        range: Range<usize>,
        element: usize,
    ) {
        if self.instruments.checks() && !range.is_empty() {
            let (pe, site) = (pe.map(|pe| pe as u32), self.site);
            self.recording()
                .step(CheckStep::Block { pe, segment, range, site, element }, pe.is_some());
        }
    }

    /// Records a blocking call's use of the caller's buffer.
    pub(crate) fn buffer(&self, local: Local, pattern: Pattern, effect: Effect) {
        self.local_side(local, pattern, effect, Route::Direct);
    }

    pub(super) fn sync(&self, step: SyncStep, between_pes: bool) {
        if self.instruments.checks() {
            self.recording().step(CheckStep::Sync(checker_thread(), step), between_pes);
        }
    }

    pub(super) fn mark(&self, mark: TimedMark) {
        // The time is read under the lock, so that the PE's marks are in order.
        let mut recording = self.recording();
        recording.push(&Observation::Timed(self.instruments.clock.now(), timeline_thread(), mark));
    }

    /// Records a load or a store of `len` bytes, or what is like one.
    #[inline]
    pub(super) fn run_of_bytes(&self, at: JobAddress, len: usize, effect: Effect) {
        if self.instruments.checks() && len > 0 {
            let (info, bytes) =
                (self.info(at, len, effect, Route::Instruction), at.offset..at.offset + len);
            self.recording().access(info, bytes.clone(), |set| set.insert(bytes));
        }
    }

    fn local_side(&self, local: Local, pattern: Pattern, effect: Effect, route: Route) {
        if !self.instruments.checks() || pattern.bytes() == 0 {
            return;
        }
        let is_packed = matches!(pattern, Pattern::Indexed { .. });
        let pattern = if is_packed { Pattern::Run(pattern.bytes()) } else { pattern };
        let (first, block) = (local.ptr.addr(), pattern.block());
        let (mut lowest, mut highest) = (0, 0);
        pattern.each_block(|_, step| (lowest, highest) = (step.min(lowest), step.max(highest)));
        let span = first.wrapping_add_signed(lowest)..first.wrapping_add_signed(highest) + block;
        if let Route::Buffer { context, .. } = route {
            self.instruments.private.add(self.job, context, span.clone());
        }
        let Some(at) = self.instruments.private.locate(self.job, span.clone()) else { return };
        let info = self.info(at, pattern.bytes(), effect, route);
        self.recording().access(info, span, |set: &mut ByteSet| {
            pattern.each_block(|_, step| {
                let start = at.offset.wrapping_add_signed(step - lowest);
                set.insert(start..start + block);
            });
        });
    }

    #[inline]
    fn info(&self, at: JobAddress, bytes: usize, effect: Effect, route: Route) -> AccessInfo {
        let word = if bytes <= 16 && bytes.is_power_of_two() { bytes as u8 } else { 0 };
        let (thread, site, JobAddress { pe, space, .. }) = (checker_thread(), self.site, at);
        AccessInfo { thread, site, pe, space, effect, route, word, signal: None }
    }

    #[inline]
    fn recording(&self) -> Recording<'a> {
        self.instruments.recording(self.job)
    }
}

/// The checker's number for a lock, a mutex or the like.
pub(super) fn object(identity: impl std::hash::Hash) -> u32 {
    (digest(identity) % OBJECTS) as u32
}

/// The accesses of one one-sided call.
struct OneSided<'a> {
    call: &'a WatchedCall<'a>,
    context: ContextInfo,
    on_stream: bool,
    target: u32,
}

impl OneSided<'_> {
    fn transfer(&self, place: Place, transfer: Transfer, signal: Option<JobAddress>) {
        let Transfer { action, pattern, local, completion } = transfer;
        let is_deferred = completion == Completion::Deferred;
        let (remote_effect, local_effect) = match action {
            Action::Put => (Effect::Write, Effect::Read),
            Action::Get => (Effect::Read, Effect::Write),
            Action::Combine(scalar, _) => (Effect::Update(self.atomic_type(scalar)), Effect::Read),
            Action::Accumulate { scalar, .. } => {
                let is_atomic = self.context.in_order || pattern.bytes() == scalar.size();
                (Effect::Accumulate(is_atomic.then(|| self.atomic_type(scalar))), Effect::Read)
            }
        };
        self.local(local, pattern, local_effect, is_deferred);
        self.remote(place, pattern, remote_effect, is_deferred || action != Action::Get, signal);
    }

    fn atomic<T>(&self, place: Place, atomic: Atomic, reply: Reply, run: impl FnOnce() -> T) -> T {
        let (ty, word) = (self.atomic_type(atomic.scalar), Pattern::Run(atomic.scalar.size()));
        let in_flight = !matches!(reply, Reply::Return);
        if atomic.op != AtomicOp::Fetch {
            self.remote(place, word, Effect::Update(ty), in_flight, None);
        }
        let result = run();
        if let Reply::Store(to) = reply {
            // What it acquires can be recorded only once it has.
            self.call.job.complete(None, Some(place.pe));
            self.local(to, word, Effect::Write, true);
        }
        match (atomic.op, reply) {
            (AtomicOp::Fetch, _) => self.remote(place, word, Effect::Fetch(ty), in_flight, None),
            (_, Reply::Discard) => {}
            _ => self.call.run_of_bytes(place.into(), word.bytes(), Effect::Wait),
        }
        result
    }

    fn atomic_type(&self, scalar: Scalar) -> AtomicType {
        let is_openshmem = self.call.job.language == Language::C && !self.context.in_order;
        AtomicType {
            width: scalar.width,
            is_float: is_openshmem && scalar.kind == Kind::Float,
            on_node_team: is_openshmem && self.context.on_node_team,
        }
    }

    fn local(&self, local: Local, pattern: Pattern, effect: Effect, is_deferred: bool) {
        let buffer = Route::Buffer { context: self.context.id, target: self.target };
        let route = if is_deferred && !self.on_stream { buffer } else { Route::Direct };
        self.call.local_side(local, pattern, effect, route);
    }

    #[inline]
    fn remote(
        &self,
        place: Place,
        pattern: Pattern,
        effect: Effect,
        in_flight: bool,
        signal: Option<JobAddress>,
    ) {
        if pattern.bytes() == 0 {
            return;
        }
        let ContextInfo { id: context, in_order, .. } = self.context;
        let route = Route::Remote { context, in_flight: in_flight && !self.on_stream, in_order };
        let info =
            AccessInfo { signal, ..self.call.info(place.into(), pattern.bytes(), effect, route) };
        let (first, block) = (place.offset, pattern.block());
        self.call.recording().access(info, first..first + block, |set| {
            pattern.each_block(|step, _| set.insert(first + step..first + step + block));
        });
    }
}
