//! Finds out why a wait lasts.
//!
//! A long wait describes itself in the status table, and checks the other PEs at intervals. It ends
//! the job if the PE that it waits for has gone, or if one has gone and all others are blocked.
//! Otherwise it reports a stall, once for the whole job.

use std::mem::offset_of;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::{Duration, Instant};

use super::{Awaited, Job, Wait};
use crate::base::scalar::Scalar;
use crate::base::{say, system};
use crate::memory::{Atomic, AtomicOp, Place, SegmentId};
use crate::node::{JobReport, Stage, Status, split_history};

const CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// How long a launcher may take to end the PEs of other nodes.
const LAUNCHERS_DELAY: Duration = Duration::from_secs(5);

impl Job {
    /// Ends the job because world PE `other` has made another call than `ours`. `find` picks that out of a
    /// description of one of its waits, as it does for the other PE with what `describe` gives.
    #[cold]
    pub(crate) fn end_in_mismatch(
        &self,
        describe: &dyn Fn() -> String,
        ours: String,
        other: usize,
        find: &dyn Fn(String) -> Option<String>,
    ) -> ! {
        let _described = LongWait::begin(self, Wait { awaited: Awaited::Anyone, describe });
        // The other PE cannot get far without this one, so it soon describes a wait.
        let deadline = Instant::now() + Duration::from_millis(500);
        let mut theirs = None;
        while theirs.is_none() && Instant::now() < deadline {
            self.give_way();
            theirs = self.status_of(other).doing().and_then(find);
        }
        let mut calls = [
            (self.placement().my_pe(), ours),
            (other, theirs.unwrap_or_else(|| "another one".into())),
        ];
        calls.sort();
        let [(a, (call_a, before_a)), (b, (call_b, before_b))] =
            calls.each_ref().map(|(pe, call)| (pe, split_history(call)));
        let mut message =
            format!("collectives do not match: PE {a} called {call_a}, but PE {b} called {call_b}");
        // Barriers match each other, so one that a PE has skipped shows only here.
        if before_a != before_b && !before_a.is_empty() && !before_b.is_empty() {
            message += &format!(
                "\n  Before that, PE {a} called {before_a}\n  Before that, PE {b} called {before_b}"
            );
        }
        self.end_once(&message)
    }

    /// Shows `ours` as the word of the collective that this PE waits in, and gives that of world PE `other`.
    pub(crate) fn trade_collective_words(&self, ours: u64, other: usize) -> u64 {
        self.node.status().collective.store(ours, Relaxed);
        let place =
            Place { pe: other, segment: SegmentId::Status, offset: offset_of!(Status, collective) };
        self.own_atomic(place, Atomic::new(AtomicOp::Fetch, Scalar::unsigned(8), 0), true) as u64
    }

    /// Ends the job for a reason that PEs on many nodes may see at once. Only one of them gives it.
    pub(super) fn end_once(&self, message: &str) -> ! {
        if self.network.is_some() && self.swap_flag(offset_of!(Status, end_reported), true) {
            let deadline = Instant::now() + LAUNCHERS_DELAY;
            while Instant::now() < deadline {
                self.node.leave_if_ended();
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        self.end(1, Some(message))
    }

    /// A copy of world PE `pe`'s status.
    fn status_of(&self, pe: usize) -> Status {
        let mut status = Status::blank();
        // SAFETY: any bytes are a status.
        unsafe { self.own_get(Place { pe, segment: SegmentId::Status, offset: 0 }, &mut status) };
        // Pairs with the release in `Status::set_stage`.
        std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
        status
    }

    /// Swaps the flag at `offset` in PE 0's status.
    fn swap_flag(&self, offset: usize, set: bool) -> bool {
        let place = Place { pe: 0, segment: SegmentId::Status, offset };
        let swap = Atomic::new(AtomicOp::Swap, Scalar::unsigned(8), set.into());
        self.own_atomic(place, swap, true) != 0
    }

    fn report_on_all(&self) -> JobReport {
        JobReport::new(self.placement().n_pes(), |pe| self.status_of(pe))
    }

    /// Reports that this PE has `done` something for `stall`, unless another's report still stands. Says
    /// whether it has.
    pub(super) fn report_stall(&self, done: &str, stall: Duration) -> bool {
        if self.swap_flag(offset_of!(Status, stall_reported), true) {
            return false;
        }
        let (me, JobReport { doings, processes }) =
            (self.placement().my_pe(), self.report_on_all());
        say(&format!(
            "PE {me} has {done} for {stall:?}. The job goes on; SYMHEAP_STALL_SECONDS=0 turns this report off.{doings}{processes}"
        ));
        true
    }

    /// For the PE that has reported a stall, once that is over.
    pub(super) fn end_stall(&self) {
        self.swap_flag(offset_of!(Status, stall_reported), false);
    }
}

/// A wait that has lasted, as long as it stands in the status table.
pub(super) struct LongWait<'a> {
    job: &'a Job,
    wait: Wait<'a>,
    next_check: Duration,
    /// Whether this wait is the one that reported the stall, once it has lasted that long.
    reported: Option<bool>,
    /// A PE that was still at work at the last check; probably it still is.
    busy: usize,
    /// The PE last taken for a lock's holder. Beyond this node, a check tries only one.
    suspect: usize,
    /// Each PE's `waits` and `blocked_checks` when all were first seen blocked or gone.
    first_blocked: Option<Vec<Option<(u64, u64)>>>,
}

impl<'a> LongWait<'a> {
    pub(super) fn begin(job: &'a Job, wait: Wait<'a>) -> Self {
        if job.node.is_forked() {
            job.node.fail(format_args!(
                "a forked child cannot wait in {}",
                split_history(&(wait.describe)()).0
            ));
        }
        job.end_poll();
        let status = job.node.status();
        status.describe(&(wait.describe)());
        status.blocked_checks.store(0, Relaxed);
        status.waits.fetch_add(1, Relaxed);
        // Pairs with the acquire in `Status::doing`.
        status.waiters.fetch_add(1, Release);
        let (next_check, suspect) = (Duration::ZERO, job.placement().my_pe());
        Self { job, wait, next_check, reported: None, busy: 0, suspect, first_blocked: None }
    }

    /// Gives `true` if the wait turns out to be over, or is given up.
    pub(super) fn check(&mut self, waited: Duration, done: &mut dyn FnMut() -> bool) -> bool {
        if waited < self.next_check {
            return false;
        }
        self.next_check = waited + CHECK_INTERVAL;
        let (job, status) = (self.job, self.job.node.status());
        let (departure, blocked) = (self.departure(), self.is_blocked());
        // The other PE may have done its part just before it left.
        job.progress();
        if done() {
            return true;
        }
        let (me, doing) = (job.placement().my_pe(), (self.wait.describe)());
        if job.is_interrupted.is_some_and(|is_interrupted| is_interrupted()) {
            if matches!(self.wait.awaited, Awaited::AnyoneOrInterrupt | Awaited::Stream) {
                return true;
            }
            let cause = format!("PE {me} was interrupted in {}", split_history(&doing).0);
            job.end(128 + libc::SIGINT as u8, Some(&cause));
        }
        if let Some(departure) = departure {
            job.end_once(&format!(
                "{departure}, while PE {me} waits for it in {}",
                split_history(&doing).0
            ));
        }
        status.describe(&doing);
        let checks = if blocked { status.blocked_checks.load(Relaxed) + 1 } else { 0 };
        status.blocked_checks.store(checks, Relaxed);

        if let Some(gone) = self.deadlock() {
            let cause = format!("{gone}, and no PE is left to end the waits of the others:");
            job.end_once(&(cause + &job.report_on_all().doings));
        }
        if let Some(stall) = job.settings.stall.filter(|&stall| waited >= stall) {
            self.reported.get_or_insert_with(|| job.report_stall("waited", stall));
        }
        false
    }

    /// How the one PE that could end this wait has gone, if it has.
    fn departure(&mut self) -> Option<String> {
        let job = self.job;
        match self.wait.awaited {
            Awaited::Anyone | Awaited::AnyoneOrInterrupt | Awaited::Stream => None,
            Awaited::Member(pe, dropped) => match job.status_of(pe).stage() {
                Stage::Finishing if job.node.status().stage() == Stage::Finishing => None,
                stage => gone(pe, stage)
                    .or_else(|| dropped().then(|| format!("PE {pe} has dropped its team"))),
            },
            Awaited::Holder(holds) => {
                self.suspect = (self.suspect + 1) % job.placement().n_pes();
                job.placement().local_pes().iter().chain([&self.suspect]).find_map(|&pe| {
                    let gone = gone(pe, job.status_of(pe).stage())?;
                    holds(pe).then(|| format!("{gone} with the lock held"))
                })
            }
        }
    }

    /// Whether only another PE's program can end this wait: no other thread, kernel or transfer.
    fn is_blocked(&self) -> bool {
        let job = self.job;
        job.node.gpu.get().is_none()
            && job.network.as_ref().is_none_or(|network| network.is_idle())
            && system::threads() <= job.own_threads.load(Relaxed) + 1
    }

    /// Whether it falls to this PE to check for a deadlock. Few may, since each reads every status.
    fn checks_for_deadlock(&self) -> bool {
        let (job, status_table) = (self.job, &self.job.node.status_table);
        if job.network.is_some() {
            // A node's status table tells nothing of the others, but the first PE that is left can
            // check.
            let before = job.placement().my_pe().checked_sub(1);
            return before.is_none_or(|pe| job.status_of(pe).stage() == Stage::Exited);
        }
        let finishing =
            |&local_rank: &usize| status_table.entry(local_rank).status.stage() == Stage::Finishing;
        let first_to_finish = (0..status_table.local_pes()).find(finishing);
        first_to_finish.map_or(status_table.anyone_exited(), |local_rank| {
            local_rank == job.placement().my_local_rank()
        })
    }

    /// How some PE has gone, if every PE that has not is blocked and has stayed so for several
    /// checks. Waits that merely block each other are left to the stall report.
    fn deadlock(&mut self) -> Option<String> {
        let (job, n_pes) = (self.job, self.job.placement().n_pes());
        if !self.checks_for_deadlock() {
            return None;
        }
        let before = self.first_blocked.take();
        let (mut now, mut cause) = (vec![None; n_pes], None);
        for pe in (self.busy..n_pes).chain(0..self.busy) {
            let status = job.status_of(pe);
            let checks = status.blocked_checks.load(Relaxed);
            match gone(pe, status.stage()) {
                Some(gone) => _ = cause.get_or_insert(gone),
                None if checks > 0 && status.waiters.load(Relaxed) > 0 => {
                    now[pe] = Some((status.waits.load(Relaxed), checks));
                }
                None => {
                    self.busy = pe;
                    return None;
                }
            }
        }
        let wait_of = |seen: &Option<(u64, u64)>| seen.map(|(wait, _)| wait);
        let before = before.filter(|before| before.iter().map(wait_of).eq(now.iter().map(wait_of)));
        let before = self.first_blocked.insert(before.unwrap_or_else(|| now.clone()));
        let mut waiting = before.iter().flatten().zip(now.iter().flatten()).peekable();
        waiting.peek()?;
        cause.filter(|_| waiting.all(|((_, then), (_, checks))| *checks >= then + 3))
    }
}

fn gone(pe: usize, stage: Stage) -> Option<String> {
    match stage {
        Stage::Starting | Stage::Running | Stage::Terminating => None,
        Stage::Finishing | Stage::Finished => Some(format!("PE {pe} has finished")),
        Stage::Exited => Some(format!("PE {pe} has exited")),
    }
}

impl Drop for LongWait<'_> {
    fn drop(&mut self) {
        self.job.node.status().collective.store(0, Relaxed);
        self.job.node.status().waiters.fetch_sub(1, Relaxed);
        if self.reported == Some(true) {
            self.job.end_stall();
        }
    }
}
