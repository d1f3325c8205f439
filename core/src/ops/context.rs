//! Contexts, and the one-sided operations that front ends call on them.
//!
//! Each operation first tries the fast path, whose budget is three comparisons and a table look-up,
//! then the copy or the instruction. It has no lock, allocation, system call or dynamic dispatch.
//! Whatever fails that check, be it a mistake, a GPU or another node, goes out of line to `issue.rs`.
//!
//! Inlining is forced only in optimised builds. Elsewhere nothing would fold, and each of the
//! thousands of typed functions would carry a whole copy.

use std::sync::Arc;

use super::{Direct, Operation};
use crate::analysis::CallDetail;
use crate::backend::network::{CompletionGroup, PendingQuiet};
use crate::base::Checked;
use crate::memory::{Action, Addr, Atomic, Placement, Reply, Transfer, copy, processor};
use crate::runtime::{ContextInfo, Job};
use crate::team::TeamState;

/// A sequence of one-sided operations on a team, ordered and completed apart from other contexts.
///
/// PE numbers are the team's. Each method takes the name of the user's call, for messages. Clones
/// are the same context.
#[derive(Clone)]
pub struct Context {
    // The first five fields repeat what `team` knows, to spare the fast path some loads.
    /// The address of `placement` if the team numbers its PEs as the world does, and otherwise zero.
    /// One comparison then tells that memory is this job's and that a PE needs no translation.
    as_world: usize,
    placement: Arc<Placement>,
    pes: Option<Arc<[u32]>>,
    rank: usize,
    job: Arc<Job>,
    team: Arc<TeamState>,
    pub(super) group: Arc<CompletionGroup>,
    in_order: bool,
}

impl Context {
    /// A new context on `team`.
    pub fn new(team: Arc<TeamState>) -> Self {
        let job = team.job().clone();
        let (placement, pes) = (job.node.placement.clone(), team.pes().cloned());
        let as_world = if pes.is_none() { Arc::as_ptr(&placement).addr() } else { 0 };
        let (rank, group) = (team.my_pe(), Arc::default());
        Self { as_world, placement, pes, rank, job, team, group, in_order: false }
    }

    /// Tells the checker that the front end promises ARMCI's semantics: a PE's operations take effect in
    /// order at each target, and accumulates are atomic.
    pub fn in_order(self) -> Self {
        Self { in_order: true, ..self }
    }

    pub(super) fn info(&self) -> ContextInfo {
        let id = Arc::as_ptr(&self.group).addr() as u64;
        ContextInfo { id, in_order: self.in_order, on_node_team: self.team.is_from_node }
    }

    /// The team whose PEs it addresses.
    #[inline]
    pub fn team(&self) -> &Arc<TeamState> {
        &self.team
    }

    /// The job.
    #[inline]
    pub fn job(&self) -> &Job {
        &self.job
    }

    /// This PE's number in the team.
    #[inline]
    pub fn my_pe(&self) -> usize {
        self.rank
    }

    /// The address of the `len` bytes at `at` on `pe`, for the program's own loads and stores.
    #[inline]
    pub fn pointer(&self, at: Addr, len: usize, pe: usize) -> Option<*mut u8> {
        let pe = self.target(at, pe)?;
        Direct::bytes(at, len, pe).map(Direct::as_ptr).or_else(|| at.mapped(pe, len))
    }

    /// Asks for the cache line at `at` on `pe`, if the processor can reach it.
    #[inline(always)]
    pub fn prefetch(&self, at: Addr, pe: usize) {
        self.direct(at, 1, pe).inspect(|bytes| processor::prefetch(bytes.as_ptr()));
    }

    /// The `len` bytes at `at` on `pe`, if their window is open.
    #[inline(always)]
    fn direct(&self, at: Addr, len: usize, pe: usize) -> Option<Direct> {
        Direct::bytes(at, len, self.target(at, pe)?)
    }

    /// The world's number for `pe`, if `at` is this job's memory.
    #[inline(always)]
    pub(super) fn target(&self, at: Addr, pe: usize) -> Option<usize> {
        let placement = &at.region.placement;
        if Arc::as_ptr(placement).addr() == self.as_world {
            return Some(pe);
        }
        std::hint::cold_path();
        self.in_world(pe).filter(|_| Arc::ptr_eq(&self.placement, placement))
    }

    /// The world's number for `pe`. If there is no such member, `None` or a number past the world.
    #[inline(always)]
    pub fn in_world(&self, pe: usize) -> Option<usize> {
        match &self.pes {
            None => Some(pe),
            Some(pes) => pes.get(pe).map(|&pe| pe as usize),
        }
    }

    /// Puts, gets or accumulates.
    ///
    /// # Safety
    /// The local side must be valid for every block, until the transfer's completion.
    #[cfg_attr(not(debug_assertions), inline(always))]
    #[track_caller]
    pub unsafe fn transfer(&self, call: &str, at: Addr, what: Transfer, pe: usize) -> Checked<()> {
        let Transfer { action, pattern, local, completion } = what;
        let is_copy = matches!(action, Action::Put | Action::Get) && !local.on_device;
        // SAFETY: `direct` has checked the remote side, and the caller vouches for the local one.
        unsafe {
            match self.direct(at, pattern.remote_span(), pe) {
                Some(remote) if is_copy => remote.transfer(action, pattern, local.ptr),
                // Built anew, so that the fast path need not lay the transfer out in memory.
                _ => {
                    let what = Transfer { action, pattern, local, completion };
                    return self.issue_on_host(call, Operation::Transfer(at, what), pe);
                }
            }
        }
        Ok(())
    }

    /// Puts one element. An aligned word does not tear.
    ///
    /// # Safety
    /// `T` must have no invalid values, for whoever reads it back.
    #[cfg_attr(not(debug_assertions), inline(always))]
    #[track_caller]
    pub unsafe fn store<T: Copy>(&self, call: &str, at: Addr, value: T, pe: usize) -> Checked<()> {
        let Some(remote) = self.target(at, pe).and_then(|pe| Direct::element::<T>(at, pe)) else {
            return self.issue_store(call, at, value, pe);
        };
        // SAFETY: the element has just been checked.
        unsafe { remote.store(value) };
        Ok(())
    }

    /// Gets one element. An aligned word does not tear.
    ///
    /// # Safety
    /// Any bytes must be a valid `T`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    #[track_caller]
    pub unsafe fn load<T: Copy>(&self, call: &str, at: Addr, pe: usize) -> Checked<T> {
        // SAFETY: the element is checked on either path, and the caller vouches for `T`.
        unsafe {
            match self.target(at, pe).and_then(|pe| Direct::element::<T>(at, pe)) {
                Some(remote) => Ok(remote.load()),
                None => {
                    // A value that came back with the result would cost the fast path a test.
                    let mut value = std::mem::MaybeUninit::uninit();
                    self.issue_load(call, at, value.as_mut_ptr(), pe)?;
                    Ok(value.assume_init())
                }
            }
        }
    }

    /// Applies an atomic, which is complete by the next quiet.
    #[inline(always)]
    #[track_caller]
    pub fn atomic(&self, call: &str, at: Addr, atomic: Atomic, pe: usize) -> Checked<()> {
        // SAFETY: there is no local buffer.
        unsafe { self.atomic_with(call, at, atomic, pe, Reply::Discard) }.map(drop)
    }

    /// Applies an atomic, and gives the word's old bits.
    #[inline(always)]
    #[track_caller]
    pub fn atomic_fetch(&self, call: &str, at: Addr, atomic: Atomic, pe: usize) -> Checked<u128> {
        // SAFETY: there is no local buffer.
        unsafe { self.atomic_with(call, at, atomic, pe, Reply::Return) }
    }

    /// Applies an atomic, and does with the word's old bits as `reply` says.
    ///
    /// # Safety
    /// A [`Reply::Store`] must be valid for the atomic's width until the next quiet.
    #[cfg_attr(not(debug_assertions), inline(always))]
    #[track_caller]
    pub unsafe fn atomic_with(
        &self,
        call: &str,
        at: Addr,
        atomic: Atomic,
        pe: usize,
        reply: Reply,
    ) -> Checked<u128> {
        use Reply::{Discard, Return};
        let (Atomic { scalar, value, compare, .. }, what) = (atomic, (atomic.op, atomic.scalar));
        let word = self.target(at, pe).and_then(|pe| Direct::for_atomic(at, atomic, pe));
        // SAFETY: the word has just been checked, and the caller vouches for the reply.
        unsafe {
            match (word, reply) {
                (Some(word), Discard | Return) => Ok(word.atomic(atomic)),
                (Some(word), Reply::Store(to)) if !to.on_device => {
                    let old = word.atomic(atomic);
                    copy::store(to.ptr, (&raw const old).cast(), scalar.size());
                    Ok(old)
                }
                // Taken apart, so that the fast path need not lay the operands out in memory.
                (_, Discard) => self.issue_atomic(call, at, what, value, compare, pe, &Discard),
                (_, Return) => self.issue_atomic(call, at, what, value, compare, pe, &Return),
                (_, reply) => self.issue_atomic(call, at, what, value, compare, pe, &reply),
            }
        }
    }

    /// Puts, and then applies `signal` to the word `flag` on the same PE. Whoever sees the signal
    /// sees the data.
    ///
    /// # Safety
    /// As for [`Self::transfer`].
    #[cfg_attr(not(debug_assertions), inline(always))]
    #[track_caller]
    pub unsafe fn put_signal(
        &self,
        call: &str,
        at: Addr,
        put: Transfer,
        flag: Addr,
        signal: Atomic,
        pe: usize,
    ) -> Checked<()> {
        let word = self.target(flag, pe).and_then(|pe| Direct::for_atomic(flag, signal, pe));
        // SAFETY: both remote sides have just been checked, and the caller vouches for the local one.
        unsafe {
            match (self.direct(at, put.pattern.remote_span(), pe), word) {
                (Some(remote), Some(word)) if !put.local.on_device => {
                    remote.transfer(Action::Put, put.pattern, put.local.ptr);
                    self.job.fence();
                    word.atomic(signal);
                    Ok(())
                }
                _ => self.issue_on_host(call, Operation::PutSignal(at, put, flag, signal), pe),
            }
        }
    }

    /// Has later operations take effect after earlier ones, at each PE.
    #[inline]
    #[track_caller]
    pub fn fence(&self, call: &str) {
        match self.job.instruments() {
            None => self.job.fence(),
            Some(_) => self.fence_watched(call),
        }
    }

    /// Completes this context's operations.
    #[inline]
    #[track_caller]
    pub fn quiet(&self, call: &str) {
        match self.job.instruments() {
            None => self.job.quiet(Some(&self.group), None),
            Some(_) => self.quiet_watched(call, None),
        }
    }

    /// Completes this context's operations to `pe`.
    #[track_caller]
    pub fn quiet_pe(&self, call: &str, pe: usize) -> Checked<()> {
        let pe = Some(self.team.check_pe(call, "for", pe)?);
        match self.job.instruments() {
            None => self.job.quiet(Some(&self.group), pe),
            Some(_) => self.quiet_watched(call, pe),
        }
        Ok(())
    }

    /// Begins a quiet for member `pe`, or for all, which [`Self::test_quiet`] follows. It gives nothing if a quiet
    /// has no other node to wait for, or is to be recorded.
    pub fn begin_quiet(&self, pe: Option<usize>) -> Option<PendingQuiet> {
        let network = self.job.network.as_ref().filter(|_| self.job.instruments().is_none())?;
        Some(network.begin_quiet(&self.group, pe.map(|pe| self.team.world_pe(pe))))
    }

    /// Whether the operations on host memory from before [`Self::begin_quiet`] are complete. It does not wait.
    #[track_caller]
    pub fn test_quiet(&self, call: &str, quiet: &mut PendingQuiet) -> bool {
        let is_complete =
            self.job.network.as_ref().is_none_or(|network| network.is_complete(quiet));
        self.job.after_test(call, is_complete);
        // As in `Job::quiet`.
        std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
        is_complete
    }

    #[cold]
    #[track_caller]
    fn fence_watched(&self, call: &str) {
        let watched = self.job.watch(call).inspect(|call| call.begin(CallDetail::default()));
        self.job.fence();
        watched.inspect(|call| call.fence(self.info().id));
    }

    #[cold]
    #[track_caller]
    fn quiet_watched(&self, call: &str, pe: Option<usize>) {
        let watched = self.job.watch(call).inspect(|call| call.begin(CallDetail::default()));
        self.job.quiet(Some(&self.group), pe);
        watched.inspect(|call| call.quiet(Some(self.info().id), pe));
    }
}
