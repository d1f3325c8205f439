//! One collective call in progress, and the steps that it is made of.

use std::cell::UnsafeCell;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::panic::Location;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::mismatch::{CallRecord, LEFT_EARLY};
use super::{CollectiveKind, Signature};
use crate::analysis::CollectiveId;
use crate::backend::network::Envelope;
use crate::base::{Checked, misuse, mix};
use crate::memory::Local;
use crate::memory::processor::{prefetch, prefetch_to_write};
use crate::node::{BarrierGroup, Mailbox, NodeBarrier, ROOTS_LEAD, SLOT_BYTES, SlotData};
use crate::runtime::{Awaited, Job, LocalNode, Wait, WatchedCall};
use crate::team::{CollectiveState, TeamState};

/// The calling thread has the team to itself while this lives.
pub(crate) struct Task<'a> {
    pub(super) team: &'a TeamState,
    pub(crate) job: &'a Job,
    pub(crate) name: &'static str,
    pub(super) tag: u64,
    pub(super) signature: Signature,
    pub(crate) site: &'static Location<'static>,
    /// The call, if it is being recorded.
    watched: ManuallyDrop<Option<Box<WatchedCall<'a>>>>,
}

impl Drop for Task<'_> {
    #[inline]
    fn drop(&mut self) {
        self.end_watch();
        self.team.collectives.busy.store(false, Release);
    }
}

impl BarrierGroup for Task<'_> {
    type Data = UnsafeCell<SlotData>;

    #[inline(always)]
    fn members(&self) -> usize {
        self.team.local_members.len()
    }

    #[inline(always)]
    fn me(&self) -> usize {
        self.team.local_rank
    }

    #[inline(always)]
    fn mailbox(&self, member: usize) -> &Mailbox<Self::Data> {
        &self.team.local_members[member].sync_area().mailbox
    }

    #[inline(always)]
    fn wait_for(&self, member: usize, arrived: impl Fn() -> bool) {
        let member = &self.team.local_members[member];
        self.wait_for_pe(member.place.pe, || member.sync_area().is_dropped(), arrived);
    }

    fn mismatch(&self, member: usize, tag: u64) -> ! {
        let number = self.envelope().number - self.team.collectives.unsettled.load(Relaxed).min(1);
        let theirs = Envelope { tag, number, ..self.envelope() };
        self.end_in_mismatch(self.team.local_members[member].place.pe, theirs)
    }
}

/// The collective that this thread has `team` to itself for.
fn current_id(team: &TeamState) -> CollectiveId {
    // SAFETY: only a task calls this, and so no other thread uses the history.
    let number = unsafe { (*team.collectives.history.get()).count() } as u64;
    // Each node has a team with id 1.
    CollectiveId {
        team: mix(team.id, team.world_pe(0) as u64),
        number,
        members: team.n_pes() as u32,
    }
}

// These take no task, which a job that is not watched would then have to lay out in memory.

#[cold]
#[inline(never)]
#[track_caller]
fn begin_watch<'a>(
    team: &'a TeamState,
    name: &str,
    collective: CollectiveKind,
    bytes: usize,
    root: Option<usize>,
) -> Option<Box<WatchedCall<'a>>> {
    let call = team.job().watch(name)?;
    if collective.completes() {
        call.quiet(None, None);
    }
    call.arrive(current_id(team), bytes, root.is_none_or(|root| root == team.my_pe()));
    Some(Box::new(call))
}

#[cold]
#[inline(never)]
#[expect(clippy::boxed_local, reason = "it is freed out of line")]
fn end_watch(team: &TeamState, call: Box<WatchedCall>) {
    call.leave(current_id(team));
}

/// Waits for the members that the team's last calls left without, as far as the call with `signature` needs that.
#[inline(never)]
fn settle(
    team: &TeamState,
    name: &'static str,
    signature: Signature,
    site: &'static Location<'static>,
) {
    let (job, watched) = (team.job(), ManuallyDrop::new(None));
    let task =
        ManuallyDrop::new(Task { team, job, name, tag: signature.tag(), signature, site, watched });
    let CollectiveState { unsettled, last_broadcast: last, .. } = &team.collectives;
    let (next, tag) = (last.count.load(Relaxed) + 1, last.tag.load(Relaxed));
    let leads =
        last.is_repeat.load(Relaxed) && task.tag == tag && signature.root == Some(team.my_pe());
    let lead = if leads { ROOTS_LEAD } else { 0 };
    for back in (lead + 1..=unsettled.load(Relaxed)).rev() {
        NodeBarrier { group: &*task, count: next - back, tag }.await_all();
        unsettled.store(back - 1, Relaxed);
    }
}

/// Room on the stack for one slot's worth of data.
pub(super) type SlotBuffer = MaybeUninit<SlotData>;

impl<'a> Task<'a> {
    /// Enters the collective that the user calls `name`.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn begin(
        team: &'a TeamState,
        name: &'static str,
        signature: Signature,
    ) -> Checked<Self> {
        let mut task = Self::enter(team, name, signature, Location::caller())?;
        if task.job.instruments().is_some() {
            let Signature { collective, element, count, root, .. } = signature;
            let bytes = element.zip(count).map_or(0, |(element, count)| element.size * count);
            *task.watched = begin_watch(team, name, collective, bytes, root);
        }
        Ok(task)
    }

    /// [`Self::begin`] for a call that the program has made at `site`, and that is not recorded.
    #[inline(always)]
    pub(crate) fn enter(
        team: &'a TeamState,
        name: &'static str,
        signature: Signature,
        site: &'static Location<'static>,
    ) -> Checked<Self> {
        let task = Self::reserve(team, name, signature, site)?;
        team.collectives.calls.store(team.collectives.calls.load(Relaxed) + 1, Relaxed);
        if team.collectives.unsettled.load(Relaxed) > 0 {
            settle(team, name, signature, site);
        }
        Ok(task)
    }

    /// Takes the team for a collective that is only enqueued, in which the hosts do not meet.
    #[inline(always)]
    pub(crate) fn reserve(
        team: &'a TeamState,
        name: &'static str,
        signature: Signature,
        site: &'static Location<'static>,
    ) -> Checked<Self> {
        let job = team.job();
        job.check_running(name)?;
        // Pairs with the release in `drop`.
        if team.collectives.busy.swap(true, Acquire) {
            return misuse!("{name} while another thread is in a collective on the same team");
        }
        // SAFETY: this thread has the team to itself.
        unsafe { (*team.collectives.history.get()).push((name, site)) };
        job.end_poll();
        Ok(Self {
            team,
            job,
            name,
            tag: signature.tag(),
            signature,
            site,
            watched: ManuallyDrop::new(None),
        })
    }

    /// This call, as all members name it.
    pub(crate) fn id(&self) -> CollectiveId {
        current_id(self.team)
    }

    pub(crate) fn watched(&self) -> Option<&WatchedCall<'a>> {
        self.watched.as_deref()
    }

    /// Records that this member has left.
    #[inline(always)]
    pub(crate) fn end_watch(&mut self) {
        if let Some(call) = ManuallyDrop::into_inner(std::mem::take(&mut self.watched)) {
            end_watch(self.team, call);
        }
    }

    #[inline(always)]
    pub(crate) fn is_on_world(&self) -> bool {
        self.team.id == 0
    }

    #[inline(always)]
    pub(super) fn node(&self) -> &'a LocalNode {
        &self.job.node
    }

    #[inline(always)]
    pub(super) fn envelope(&self) -> Envelope {
        Envelope {
            channel: self.team.channel(),
            number: self.team.collectives.calls.load(Relaxed),
            tag: self.tag,
        }
    }

    /// Waits until `done`, which takes world PE `pe`.
    #[inline(always)]
    pub(super) fn wait_for_pe(
        &self,
        pe: usize,
        has_dropped: impl Fn() -> bool,
        done: impl FnMut() -> bool,
    ) {
        let check = || {
            self.compare_calls(pe);
            has_dropped()
        };
        self.job.wait(
            Wait { awaited: Awaited::Member(pe, &check), describe: &|| self.describe() },
            done,
        );
    }

    /// Notes that this member may leave before it has heard from all others.
    #[inline]
    pub(super) fn leave_early(&self) {
        let Self { name, signature, site, .. } = *self;
        LEFT_EARLY.set(Some(CallRecord { name, signature, site, envelope: self.envelope() }));
    }

    #[inline(always)]
    pub(super) fn next_barrier(&self) -> NodeBarrier<'_, Self> {
        let count = self.team.collectives.barrier_count.load(Relaxed) + 1;
        self.team.collectives.barrier_count.store(count, Relaxed);
        NodeBarrier { group: self, count, tag: self.tag }
    }

    /// Waits for the members on this node, and shows them `len` bytes, at most a slot's worth.
    ///
    /// # Safety
    /// `mine` must be valid for `len` bytes.
    #[inline(always)]
    pub(super) unsafe fn share(&self, mine: Local, len: usize) -> NodeBarrier<'_, Self> {
        assert!(len <= SLOT_BYTES);
        let step = self.next_barrier();
        // SAFETY: the slot is this PE's to write for this barrier, and the caller vouches for `mine`.
        let fill = |slot: &UnsafeCell<SlotData>| unsafe {
            if len > 0 {
                self.node().copy(Local::private(slot.get()), mine, len);
            }
        };
        if self.team.flat {
            step.all_to_all(fill)
        } else {
            step.through_leader(fill)
        }
        step
    }

    /// [`Self::share`] of the `root`'s bytes, which on a flat team waits only for that member. It must be the
    /// call's last barrier. A later call waits for the rest.
    #[inline(always)]
    pub(super) unsafe fn share_from(
        &self,
        root: usize,
        data: Local,
        len: usize,
    ) -> NodeBarrier<'_, Self> {
        let is_root = root == self.me();
        if !self.team.flat {
            // SAFETY: the caller vouches for the data.
            return unsafe { self.share(data, if is_root { len } else { 0 }) };
        }
        assert!(len <= SLOT_BYTES);
        let step = self.next_barrier();
        // SAFETY: as in `share`.
        step.hear_from(root, |slot| unsafe {
            if is_root {
                self.node().copy(Local::private(slot.get()), data, len);
            }
        });
        let CollectiveState { unsettled, last_broadcast: last, .. } = &self.team.collectives;
        if self.members() > 1 + usize::from(!is_root) {
            unsettled.store(unsettled.load(Relaxed) + 1, Relaxed);
            self.leave_early();
        }
        // Only equal calls make a run, so that a report can still name each.
        let is_repeat =
            (last.count.load(Relaxed) + 1, last.tag.load(Relaxed)) == (step.count, self.tag);
        last.count.store(step.count, Relaxed);
        last.tag.store(self.tag, Relaxed);
        last.is_repeat.store(is_repeat, Relaxed);
        if is_repeat {
            self.prefetch_next_of_run(step, root);
        }
        step
    }

    /// Asks for the slots that the call after `step` will use, if that is one more broadcast from `root`.
    #[inline(always)]
    fn prefetch_next_of_run(&self, step: NodeBarrier<Self>, root: usize) {
        let slot = |count, member| NodeBarrier { count, ..step }.data(member).get().cast();
        prefetch_to_write(slot(step.count + 1, self.me()));
        if root == self.me() {
            let others = (0..self.members()).filter(|&member| member != root);
            others.for_each(|member| prefetch(slot(step.count.wrapping_sub(ROOTS_LEAD), member)));
        } else {
            prefetch(slot(step.count + 1, root));
        }
    }

    /// [`Self::share`] for a value, which [`Self::shared`] reads back.
    #[inline]
    pub(super) fn share_value<T: Copy>(&self, mine: T) -> NodeBarrier<'_, Self> {
        // SAFETY: the value has its size.
        unsafe { self.share(Local::private(&raw const mine), size_of::<T>()) }
    }

    /// # Safety
    /// `member` must have shared a `T` in `step`, which must be the latest.
    #[inline]
    pub(super) unsafe fn shared<T: Copy>(step: NodeBarrier<Self>, member: usize) -> T {
        // SAFETY: the caller vouches for the slot, which is aligned for any type here.
        unsafe { step.data(member).get().cast::<T>().read() }
    }

    /// Waits for the members on this node.
    #[inline(always)]
    pub(super) fn node_barrier(&self) {
        self.share_value(());
    }
}
