//! The one function that every one-sided operation passes through once it has left the fast path.

use std::sync::Arc;

use super::gpu::CheckedStream;
use super::{Context, Direct, Operation};
use crate::base::scalar::Scalar;
use crate::base::{Checked, misuse};
use crate::memory::{Action, Addr, Atomic, AtomicOp, Local, Place, Reply, SegmentId, Transfer};
use crate::runtime::Job;
use crate::team::TeamState;

impl Context {
    /// Checks `operation` on `pe`, and hands it to `stream` or else to a back end. Gives an atomic's
    /// old bits, if it returns them.
    ///
    /// # Safety
    /// The operation's local buffer must be valid until its completion.
    #[cfg_attr(not(debug_assertions), inline(always))]
    #[track_caller]
    pub unsafe fn issue(
        &self,
        call: &str,
        operation: Operation<Addr>,
        pe: usize,
        stream: Option<&CheckedStream>,
    ) -> Checked<u128> {
        let operation =
            OperationCheck { team: self.team(), call, pe, stream }.operation(operation)?;
        // SAFETY: the remote side has been checked, and the caller vouches for the local one.
        unsafe {
            match self.job().instruments() {
                None => self.carry_out(call, operation, stream),
                Some(_) => self.carry_out_watched(call, operation, stream),
            }
        }
    }

    #[inline(always)]
    unsafe fn carry_out(
        &self,
        call: &str,
        operation: Operation<Place>,
        stream: Option<&CheckedStream>,
    ) -> Checked<u128> {
        // SAFETY: the caller vouches for both sides.
        unsafe {
            match (operation, stream) {
                (Operation::Transfer(_, transfer), _) if transfer.pattern.bytes() == 0 => Ok(0),
                (_, Some(stream)) => stream.enqueue(call, operation).map(|()| 0),
                (_, None) => {
                    self.job().follow_kernels(operation.place().pe);
                    Ok(self.job().dispatch(&self.group, operation))
                }
            }
        }
    }

    #[cold]
    #[track_caller]
    unsafe fn carry_out_watched(
        &self,
        call: &str,
        operation: Operation<Place>,
        stream: Option<&CheckedStream>,
    ) -> Checked<u128> {
        let run = || {
            // As in `atomic_among_accumulates`. Recording may serve other nodes, so it is not under the lock.
            let _guard = match operation {
                Operation::Atomic(place, atomic, _) if self.info().in_order => {
                    let lock = |_| self.job().node.lock_accumulates(place, atomic.scalar.size());
                    self.job().placement().local_rank_of(place.pe).map(lock)
                }
                _ => None,
            };
            // SAFETY: the caller vouches for both sides.
            unsafe { self.carry_out(call, operation, stream) }
        };
        match self.job().watch(call) {
            // Nothing is known of when a graph runs.
            Some(call) if stream.is_some_and(CheckedStream::is_capturing) => {
                call.begin_stream_phase(None);
                run()
            }
            Some(call) => call.one_sided(self.info(), operation, stream.is_some(), run),
            None => run(),
        }
    }

    // The fast path calls `issue` through these, which keep its arguments in registers.

    #[inline(never)]
    #[track_caller]
    pub(super) unsafe fn issue_on_host(
        &self,
        call: &str,
        what: Operation<Addr>,
        pe: usize,
    ) -> Checked<()> {
        // SAFETY: the caller vouches for the local side.
        unsafe { self.issue(call, what, pe, None) }.map(drop)
    }

    #[cold]
    #[track_caller]
    pub(super) fn issue_store<T>(&self, call: &str, at: Addr, value: T, pe: usize) -> Checked<()> {
        let put = Transfer::run(Action::Put, Local::private(&raw const value), size_of::<T>());
        // SAFETY: the transfer blocks, so `value` outlives it.
        unsafe { self.issue_on_host(call, Operation::Transfer(at, put), pe) }
    }

    #[cold]
    #[track_caller]
    pub(super) unsafe fn issue_load<T>(
        &self,
        call: &str,
        at: Addr,
        to: *mut T,
        pe: usize,
    ) -> Checked<()> {
        let get = Transfer::run(Action::Get, Local::private(to), size_of::<T>());
        // SAFETY: the caller vouches for `to`.
        unsafe { self.issue_on_host(call, Operation::Transfer(at, get), pe) }
    }

    #[cold]
    #[track_caller]
    #[expect(clippy::too_many_arguments, reason = "they travel in registers")]
    pub(super) unsafe fn issue_atomic(
        &self,
        call: &str,
        at: Addr,
        (op, scalar): (AtomicOp, Scalar),
        value: u128,
        compare: u128,
        pe: usize,
        reply: &Reply,
    ) -> Checked<u128> {
        let atomic = Atomic { op, scalar, value, compare };
        if let (Reply::Discard | Reply::Return, Some(pe)) = (reply, self.target(at, pe))
            && let Some(old) = Direct::gated_atomic(at, atomic, pe)
        {
            return Ok(old);
        }
        // SAFETY: the caller vouches for the reply.
        unsafe { self.issue(call, Operation::Atomic(at, atomic, *reply), pe, None) }
    }

    /// [`Self::atomic_fetch`] on a word of the arena, which also excludes accumulates. Says too
    /// whether the word is now listed: until its block is freed, any atomic on it then does so.
    #[cfg_attr(not(debug_assertions), inline(always))]
    #[track_caller]
    pub fn atomic_among_accumulates(
        &self,
        call: &str,
        at: Addr,
        atomic: Atomic,
        pe: usize,
    ) -> Checked<(u128, bool)> {
        assert_eq!(at.region.id(), SegmentId::Arena);
        let Some((word, pe)) =
            self.target(at, pe).and_then(|pe| Some((Direct::for_atomic(at, atomic, pe)?, pe)))
        else {
            return Ok((self.atomic_fetch(call, at, atomic, pe)?, false));
        };
        // The whole word may get listed, and an accumulate that has narrowed the lock would not know of that.
        let offset = at.region.extent(pe).start + at.offset;
        let place = Place { pe, segment: at.region.id(), offset: offset & !7 };
        let guard = self.job().node.lock_accumulates(place, atomic.scalar.size().max(8));
        // SAFETY: the word has just been checked.
        Ok((unsafe { word.atomic(atomic) }, guard.list(offset)))
    }
}

/// Checks the remote addresses of one call, which goes to member `pe` of `team`.
pub(super) struct OperationCheck<'a> {
    pub(super) team: &'a TeamState,
    pub(super) call: &'a str,
    pub(super) pe: usize,
    pub(super) stream: Option<&'a CheckedStream>,
}

impl OperationCheck<'_> {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn operation<'a>(
        &self,
        operation: Operation<'a, Addr>,
    ) -> Checked<Operation<'a, Place>> {
        use Operation::{Atomic, PutSignal, Store, Transfer};
        Ok(match operation {
            Transfer(at, transfer) => Transfer(self.transfer(at, transfer)?, transfer),
            Store(at, bytes) => Store(self.range("to", at, bytes.len())?, bytes),
            Atomic(at, atomic, reply) => Atomic(self.word(at, atomic.scalar)?, atomic, reply),
            PutSignal(at, put, flag, signal) => {
                PutSignal(self.transfer(at, put)?, put, self.word(flag, signal.scalar)?, signal)
            }
        })
    }

    #[inline]
    fn transfer(&self, at: Addr, Transfer { action, pattern, .. }: Transfer) -> Checked<Place> {
        // Widths are powers of two, and a division would cost more than a small accumulate.
        if let Action::Accumulate { scalar, .. } = action
            && pattern.block() & (scalar.size() - 1) != 0
        {
            let (call, bytes, size) = (self.call, pattern.block(), scalar.size());
            return misuse!("{call} on {bytes} bytes, which is no multiple of its type's {size}");
        }
        self.range(if action == Action::Get { "from" } else { "to" }, at, pattern.remote_span())
    }

    /// Where the word of an atomic lies.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn word(&self, at: Addr, scalar: Scalar) -> Checked<Place> {
        let (call, width) = (self.call, scalar.size());
        let place = self.range("on", at, width)?;
        let off_by = (at.region.segment.bases[0].addr() + place.offset) & (width - 1);
        if off_by != 0 {
            return misuse!(
                "{call} on a misaligned word: its {width} bytes begin {off_by} past a multiple of {width}"
            );
        }
        if width > 8 && (self.stream.is_some() || place.segment == SegmentId::Device) {
            return misuse!("{call} on {width} bytes of device memory, but that needs host memory");
        }
        Ok(place)
    }

    /// Where `len` bytes at `at` lie. A message reads "`call` `towards` PE 7".
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn range(&self, towards: &str, at: Addr, len: usize) -> Checked<Place> {
        let (&Self { team, call, pe, stream }, job) = (self, self.team.job());
        job.check_running(call)?;
        let world_pe = team.check_pe(call, towards, pe)?;
        let is_foreign = |job: &Job| !Arc::ptr_eq(&job.node.placement, &at.region.placement);
        if is_foreign(job) || stream.is_some_and(|stream| is_foreign(stream.job())) {
            return misuse!("{call} with memory of another job");
        }
        let Some(place) = at.place(world_pe, len) else {
            let overrun = at.region.describe_overrun(at.offset, len, world_pe);
            return misuse!("{call} {towards} {overrun} on PE {pe}");
        };
        Ok(place)
    }
}
