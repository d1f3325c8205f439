//! Waiting for other PEs.
//!
//! A wait polls, backs off, and serves other nodes meanwhile. It exits if the job has been ended.
//! Only after 10 ms does it begin to check for trouble (`stall.rs`), so those checks cost a short
//! wait nothing.

use std::time::{Duration, Instant};

use super::Job;
use super::stall::LongWait;
use crate::node::Backoff;

const POLL_LAUNCHER_FROM: Duration = Duration::from_micros(100);
const LONG_WAIT: Duration = Duration::from_millis(10);

/// The most packets that a long wait of a PE with a GPU serves between two looks at its condition.
const PACKETS_FOR_A_LOOK: usize = 64;

/// Who can end a wait.
#[derive(Clone, Copy)]
pub(crate) enum Awaited<'a> {
    /// Any PE.
    Anyone,
    /// Any PE, or an interrupt of the program. Nothing is left half done if such a wait ends early.
    AnyoneOrInterrupt,
    /// This PE's GPU, or an interrupt. The proxy is at work for it, and the wait must not hold that up.
    Stream,
    /// This world PE, which must come to a collective. The closure runs at each check of a long
    /// wait, and says whether that PE has dropped the team.
    Member(usize, &'a dyn Fn() -> bool),
    /// The holder of a lock. The closure says whether a given world PE is that one.
    Holder(&'a dyn Fn(usize) -> bool),
}

/// What is known of a wait, for the day that it lasts.
#[derive(Clone, Copy)]
pub(crate) struct Wait<'a> {
    pub(crate) awaited: Awaited<'a>,
    /// Completes "PE 3 waits in ...".
    pub(crate) describe: &'a dyn Fn() -> String,
}

impl Job {
    /// Keeps the progress thread asleep until the result is dropped. Meanwhile only this thread's waits serve other
    /// nodes, so it must do little else.
    pub fn take_over_progress(&self) -> impl Sized {
        self.network.as_ref().and_then(|network| network.begin_wait())
    }

    /// Returns once `done` does, serving other nodes meanwhile.
    #[inline(always)]
    pub(crate) fn wait(&self, wait: Wait, mut done: impl FnMut() -> bool) {
        if self.network.is_none() {
            for _ in 0..self.node.spin.tight_polls() {
                if done() {
                    return;
                }
            }
        }
        self.keep_waiting(wait, &mut done);
    }

    /// Two threads that poll the network take turns at its lock, which adds microseconds to each request of a kernel.
    fn leaves_progress_to_proxy(&self, wait: Wait) -> bool {
        matches!(wait.awaited, Awaited::Stream)
            && self.node.gpu_proxy.get().is_some_and(|proxy| proxy.is_serving())
    }

    #[inline(never)]
    fn keep_waiting(&self, wait: Wait, done: &mut dyn FnMut() -> bool) {
        let new = if self.network.is_some() { Backoff::for_network } else { Backoff::new };
        let mut backoff = new(self.node.spin);
        let (mut long_wait, mut waiter, mut next_check) = (None, None, POLL_LAUNCHER_FROM);
        let mut began = None;
        while !done() {
            let waiter = waiter.get_or_insert_with(|| self.network.as_ref()?.begin_wait());
            if !self.leaves_progress_to_proxy(wait) && self.progress() {
                backoff.wake();
                // To look at a word on a GPU that is shared can take milliseconds.
                if self.node.gpu.get().is_some()
                    && began.get_or_insert_with(Instant::now).elapsed() > LONG_WAIT
                {
                    _ = (1..PACKETS_FOR_A_LOOK).all(|_| self.progress());
                }
                if done() {
                    return;
                }
            }
            let paused = match waiter {
                Some(waiter) => backoff.pause_with(|time| waiter.sleep(time)),
                None => backoff.pause(),
            };
            let Some(waited) = paused else { continue };
            self.node.leave_if_ended();
            if waited < next_check {
                continue;
            }
            // A request that came during these checks would have to wait for them.
            if waiter.is_some() {
                next_check = waited + POLL_LAUNCHER_FROM;
            }
            self.bootstrap.poll();
            if waited >= LONG_WAIT {
                let long_wait = long_wait.get_or_insert_with(|| LongWait::begin(self, wait));
                if long_wait.check(waited, done) {
                    return;
                }
            }
        }
    }
}
