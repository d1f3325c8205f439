//! The lock on the worker, and waiting with it released between polls.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::os::fd::AsRawFd;
use std::sync::MutexGuard;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::doorbell::Doorbell;
use super::worker::Worker;
use super::{Network, NodeMemory};
use crate::base::lock;
use crate::node::Backoff;

/// A thread that sleeps for the lock may, as it wakes, take the progress thread's processor for
/// milliseconds. So it first spins for about as long as that holds the lock.
const SPIN_FOR_LOCK: Duration = Duration::from_micros(40);

thread_local! {
    /// Set from before this thread locks a worker until after it has unlocked it.
    pub(super) static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// The worker of a network that is still open.
pub(super) struct WorkerGuard<'a, M> {
    pub(super) network: &'a Network<M>,
    locked: Option<MutexGuard<'a, Worker<M>>>,
}

impl<M: NodeMemory> Network<M> {
    /// The worker, unless the network has been closed.
    #[inline(always)]
    pub(super) fn open_worker(&self) -> Option<WorkerGuard<'_, M>> {
        // A child shares the PE's connections, and one call to the link would garble them.
        if self.node.is_forked() {
            self.node.fail("a forked child cannot reach other nodes");
        }
        self.guard(|| self.worker.try_lock().ok().or_else(|| Some(self.contend(SPIN_FOR_LOCK))))
    }

    /// [`Self::open_worker`] for the progress thread, which may have taken the holder's processor.
    pub(super) fn open_worker_without_spinning(&self) -> Option<WorkerGuard<'_, M>> {
        self.guard(|| self.worker.try_lock().ok().or_else(|| Some(self.contend(Duration::ZERO))))
    }

    #[cold]
    fn contend(&self, spin: Duration) -> MutexGuard<'_, Worker<M>> {
        self.contenders.fetch_add(1, Relaxed);
        let began = Instant::now();
        let tries =
            std::iter::from_fn(|| (began.elapsed() < spin).then(|| self.worker.try_lock().ok()));
        let locked = tries.flatten().next().unwrap_or_else(|| lock(&self.worker));
        self.contenders.fetch_sub(1, Relaxed);
        locked
    }

    #[inline(always)]
    pub(super) fn worker(&self) -> WorkerGuard<'_, M> {
        let late = "an operation on another node after the job, or MPI, has finished";
        self.open_worker().unwrap_or_else(|| self.node.fail(late))
    }

    /// [`Self::open_worker`], unless another thread has or wants it.
    pub(super) fn try_worker(&self) -> Option<WorkerGuard<'_, M>> {
        let is_free = !self.is_contended() && !self.node.is_forked();
        is_free.then(|| self.guard(|| self.worker.try_lock().ok()))?
    }

    #[inline(always)]
    fn guard<'a>(
        &'a self,
        lock: impl FnOnce() -> Option<MutexGuard<'a, Worker<M>>>,
    ) -> Option<WorkerGuard<'a, M>> {
        IS_INSIDE.set(true);
        let guard = WorkerGuard { network: self, locked: lock() };
        (guard.locked.is_some() && !self.closed.load(Relaxed)).then_some(guard)
    }
}

/// A thread that waits for something else, and polls the network meanwhile.
pub(crate) struct Waiter<'a, M: NodeMemory>(&'a Network<M>);

impl<M: NodeMemory> Network<M> {
    /// The caller is to call [`Self::progress`] until it drops the result.
    pub(crate) fn begin_wait(&self) -> Option<Waiter<'_, M>> {
        let mut worker = (!self.node.is_forked()).then(|| self.open_worker())??;
        worker.reply.note_wait();
        worker.begin_wait();
        Some(Waiter(self))
    }

    /// Sleeps for `time` at most, and says whether an arrival has cut that short.
    fn sleep(&self, mut time: Duration) -> bool {
        let mut fd = -1;
        if let Some(mut worker) = self.open_worker() {
            worker.outbox.with_doorbell(Doorbell::clear);
            if worker.poll() {
                return true;
            }
            match worker.may_sleep() {
                true => fd = worker.outbox.wait_fd().as_raw_fd(),
                false => time /= 32,
            }
        }
        let mut arrivals = libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
        let time =
            libc::timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos().into() };
        // SAFETY: both are valid. If the link is closed meanwhile, the call merely returns.
        let has_arrival =
            unsafe { libc::ppoll(&raw mut arrivals, 1, &raw const time, std::ptr::null()) > 0 };
        if has_arrival && let Some(mut worker) = self.open_worker() {
            worker.poll();
            worker.outbox.send_urgent_acks();
        }
        has_arrival
    }
}

impl<M: NodeMemory> Waiter<'_, M> {
    /// Sleeps for `time` at most, and says whether an arrival has cut that short.
    pub(crate) fn sleep(&self, time: Duration) -> bool {
        self.0.sleep(time)
    }
}

impl<M: NodeMemory> Drop for Waiter<'_, M> {
    fn drop(&mut self) {
        self.0.open_worker().iter_mut().for_each(|worker| worker.end_wait());
    }
}

impl<M: NodeMemory> WorkerGuard<'_, M> {
    /// Polls until `done`. `pe` is the world PE that a stall report names, if the wait is for one.
    pub(super) fn wait(&mut self, pe: Option<usize>, mut done: impl FnMut(&mut Worker<M>) -> bool) {
        if done(self) {
            return;
        }
        let (network, mut backoff) = (self.network, Backoff::for_network(self.network.node.spin));
        self.begin_wait();
        loop {
            if self.poll_while_waiting() {
                backoff.wake();
            }
            if done(self) {
                break;
            }
            self.unlocked(|| {
                if let Some(waited) = backoff.pause_with(|time| network.sleep(time)) {
                    network.node.leave_if_ended();
                    pe.inspect(|&pe| network.report_stall(pe, waited));
                }
                // The mutex is not fair, and would go back to this thread before a sleeper has woken.
                if network.is_contended() {
                    std::thread::yield_now();
                }
            });
        }
        self.end_wait();
    }

    /// Lets other threads have the worker `meanwhile`.
    pub(super) fn unlocked<T>(&mut self, meanwhile: impl FnOnce() -> T) -> T {
        self.unlock();
        let result = meanwhile();
        self.locked = ManuallyDrop::new(self.network.worker()).locked.take();
        result
    }
}

impl<M> WorkerGuard<'_, M> {
    #[inline]
    fn unlock(&mut self) {
        self.locked = None;
        IS_INSIDE.set(false);
    }
}

impl<M> Deref for WorkerGuard<'_, M> {
    type Target = Worker<M>;

    #[inline]
    fn deref(&self) -> &Worker<M> {
        self.locked.as_ref().expect("a guard that is given out holds the lock")
    }
}

impl<M> DerefMut for WorkerGuard<'_, M> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Worker<M> {
        self.locked.as_mut().expect("a guard that is given out holds the lock")
    }
}

impl<M> Drop for WorkerGuard<'_, M> {
    #[inline]
    fn drop(&mut self) {
        self.unlock();
    }
}
