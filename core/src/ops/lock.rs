//! A fair lock on a symmetric word: the ticket lock of `ticket.rs`, by atomics on one PE.

use std::cell::Cell;
use std::panic::Location;
use std::time::{Duration, Instant};

use super::issue::OperationCheck;
use super::ticket::{Ticket, Word};
use super::{Context, Direct};
use crate::analysis::CallDetail;
use crate::base::scalar::{Operator, Scalar};
use crate::base::{Checked, misuse};
use crate::heap::Block;
use crate::memory::{Addr, Atomic, AtomicOp, Place, Reply};
use crate::runtime::{Awaited, Wait, WatchedCall};

const CHECKED: &str = "the lock's words have been checked";
const WORD: Scalar = Scalar::unsigned(4);

/// In a job of more PEs, only the first in a lock's queue asks them all which is the holder.
const ALL_SEARCH_UP_TO: usize = 64;

/// The numbers of the two words.
const QUEUE: usize = 0;
const HELD: usize = 1;

/// A lock of 8 symmetric bytes that start as zero: the ticket counters, used on the home PE only,
/// and a word in which each PE keeps its ticket while it holds the lock. That word reveals a release
/// by a PE that does not hold the lock, and a holder that has left the job.
#[derive(Clone, Copy)]
pub struct TicketLock<'a> {
    /// The context that carries the lock's traffic. It must span the world.
    pub context: &'a Context,
    /// The call's name, for messages.
    pub call: &'static str,
    /// The 8 bytes.
    pub at: Addr<'a>,
    /// The PE whose copy holds the queue.
    pub home: usize,
}

impl<'a> TicketLock<'a> {
    /// The lock that has `block` to itself. Locks that were allocated one after another have their queues on
    /// different PEs.
    #[inline]
    pub fn in_block(context: &'a Context, call: &'static str, block: &'a Block) -> Self {
        let at = block.addr();
        Self { context, call, at, home: at.offset / block.capacity() % context.team().n_pes() }
    }

    /// Waits for the lock, behind those who came earlier.
    #[cfg_attr(not(debug_assertions), inline(always))]
    #[track_caller]
    pub fn acquire(self) -> Checked<()> {
        match self.direct() {
            Some(words) => words.acquire(),
            None => self.acquire_slowly()?,
        }
        Ok(())
    }

    #[inline(never)]
    #[track_caller]
    fn acquire_slowly(self) -> Checked<()> {
        let words = self.check()?;
        let watched = self.watch().inspect(|call| call.begin(CallDetail::default()));
        words.acquire();
        watched.inspect(|call| call.acquire(self.queue()));
        Ok(())
    }

    /// Takes the lock if it is free.
    #[track_caller]
    pub fn try_acquire(self) -> Checked<bool> {
        let words = self.direct().map_or_else(|| self.check(), Ok)?;
        let watched = self.watch().inspect(|call| call.begin(CallDetail::default()));
        let ticket = Ticket::draw_if_free(&words);
        if ticket.is_some() {
            words.set_held(ticket);
            watched.inspect(|call| call.acquire(self.queue()));
        }
        self.context.job().after_test(self.call, ticket.is_some());
        Ok(ticket.is_some())
    }

    /// Completes this PE's operations, on every context, and passes the lock on.
    #[cfg_attr(not(debug_assertions), inline(always))]
    #[track_caller]
    pub fn release(self) -> Checked<()> {
        match self.direct() {
            Some(words) => words.release(|| ()),
            None => self.release_slowly(),
        }
    }

    #[inline(never)]
    #[track_caller]
    fn release_slowly(self) -> Checked<()> {
        let (words, watched) = (self.check()?, self.watch());
        words.release(|| _ = watched.as_ref().inspect(|call| call.release(self.queue())))
    }

    #[track_caller]
    fn watch(self) -> Option<WatchedCall<'a>> {
        self.context.job().watch(self.call)
    }

    #[cold]
    fn queue(self) -> Place {
        self.at.place(self.home, 4).expect(CHECKED)
    }

    /// Both words, if they are on the fast path. In a job that is watched they never are.
    #[inline(always)]
    fn direct(self) -> Option<LockWords<'a>> {
        let (held, me) = (self.at.skip(4), self.context.my_pe());
        let find = |at, pe| {
            Direct::for_atomic(
                at,
                Atomic::new(AtomicOp::Set, WORD, 0),
                self.context.target(at, pe)?,
            )
        };
        Some(LockWords { lock: self, direct: Some([find(self.at, self.home)?, find(held, me)?]) })
    }

    /// Checks both words, so that no atomic of the protocol can be refused.
    fn check(self) -> Checked<LockWords<'a>> {
        let on =
            |pe| OperationCheck { team: self.context.team(), call: self.call, pe, stream: None };
        on(self.home).word(self.at, WORD)?;
        on(self.context.my_pe()).word(self.at.skip(4), WORD)?;
        Ok(LockWords { lock: self, direct: None })
    }
}

/// A lock that has been checked.
#[derive(Clone, Copy)]
struct LockWords<'a> {
    lock: TicketLock<'a>,
    /// The queue on the home PE and this PE's own word, if both are on the fast path.
    direct: Option<[Direct; 2]>,
}

impl LockWords<'_> {
    #[inline(always)]
    #[track_caller]
    fn acquire(self) {
        let (ticket, held) = Ticket::draw(&self);
        if !held {
            self.queue(ticket, Location::caller());
        }
        self.set_held(Some(ticket));
    }

    /// `record` runs once this PE is known to be the holder.
    #[inline(always)]
    fn release(self, record: impl FnOnce()) -> Checked<()> {
        let context = self.lock.context;
        let Some(ticket) = self.held_by(context.my_pe()) else {
            // A copy, since a reference would keep all of `self` in memory.
            let call = self.lock.call;
            return misuse!("{call} of a lock that this PE does not hold");
        };
        record();
        self.set_held(None);
        // Stores to the node's memory need no more than the release below.
        context.job().complete_all();
        ticket.release(&self);
        context.job().complete_all();
        Ok(())
    }

    #[cold]
    fn queue(self, ticket: Ticket, site: &Location) {
        let (TicketLock { call, at, home, .. }, job) = (self.lock, self.lock.context.job());
        let ahead = Cell::new(0);
        // PEs outside a team have no part in its block.
        let holds = |pe| {
            !at.region.extent(pe).is_empty() && Self { direct: None, ..self }.held_by(pe).is_some()
        };
        // The holder, and the place in the queue at which it was found.
        let found = Cell::new((None, 0));
        let describe = || {
            let pes = job.placement().n_pes();
            if found.get().1 != ahead.get() {
                let searches = ahead.get() == 1 || pes <= ALL_SEARCH_UP_TO;
                found
                    .set((searches.then(|| (0..pes).find(|&pe| holds(pe))).flatten(), ahead.get()));
            }
            let holder = found.get().0.map(|pe| format!(", of which PE {pe} holds it"));
            format!(
                "{call}{}, behind {} others{}",
                job.at(site),
                ahead.get(),
                holder.unwrap_or_default()
            )
        };
        let mut polling = job.placement().local_rank_of(home).is_none().then(RemotePolling::new);
        job.wait(Wait { awaited: Awaited::Holder(&holds), describe: &describe }, || {
            if polling.as_ref().is_some_and(|polling| !polling.is_due()) {
                return false;
            }
            ahead.set(ticket.ahead(&self));
            polling.iter_mut().for_each(|polling| polling.postpone(ahead.get()));
            ahead.get() == 0
        });
    }

    #[inline(always)]
    fn set_held(&self, ticket: Option<Ticket>) {
        let held =
            Atomic::new(AtomicOp::Set, WORD, ticket.map_or(0, |ticket| u128::from(ticket.0) + 1));
        self.apply(HELD, self.lock.context.my_pe(), held, Reply::Discard);
    }

    #[inline(always)]
    fn held_by(&self, pe: usize) -> Option<Ticket> {
        let held = self.apply(HELD, pe, Atomic::new(AtomicOp::Fetch, WORD, 0), Reply::Return);
        held.checked_sub(1).map(|ticket| Ticket(ticket as u16))
    }

    #[inline(always)]
    fn fetch(&self, atomic: Atomic) -> u32 {
        self.apply(QUEUE, self.lock.home, atomic, Reply::Return)
    }

    /// `pe` must be the one that [`Self::direct`] is for, if there is that.
    #[inline(always)]
    fn apply(&self, word: usize, pe: usize, atomic: Atomic, reply: Reply) -> u32 {
        let TicketLock { context, call, at, .. } = self.lock;
        // SAFETY: the word has been checked, and the reply has no buffer.
        let old = unsafe {
            match self.direct {
                Some(words) => words[word].atomic(atomic),
                None => {
                    context.atomic_with(call, at.skip(4 * word), atomic, pe, reply).expect(CHECKED)
                }
            }
        };
        old as u32
    }
}

/// When a waiter next polls a lock on another node. It pauses for a share of the time that it has
/// waited, times its place in the queue, so that a long queue does not flood the network.
struct RemotePolling {
    began: Instant,
    next: Instant,
}

impl RemotePolling {
    /// About the least that it takes to pass a lock between nodes.
    const HAND_OVER: Duration = Duration::from_micros(5);
    const LONGEST_PAUSE: Duration = Duration::from_millis(20);

    fn new() -> Self {
        let now = Instant::now();
        Self { began: now, next: now }
    }

    fn is_due(&self) -> bool {
        Instant::now() >= self.next
    }

    fn postpone(&mut self, ahead: u16) {
        let (now, ahead) = (Instant::now(), u32::from(ahead));
        let pause = ((now - self.began) / 32 + Self::HAND_OVER) * ahead;
        self.next = now + pause.min(Self::LONGEST_PAUSE);
    }
}

impl Word for LockWords<'_> {
    #[inline(always)]
    fn load(&self) -> u32 {
        self.fetch(Atomic::new(AtomicOp::Fetch, WORD, 0))
    }

    #[inline(always)]
    fn fetch_add(&self, value: u32) -> u32 {
        let seen = self.fetch(Atomic::new(AtomicOp::Combine(Operator::Sum), WORD, value.into()));
        // The next ticket to draw would equal the one being served, and the lock would seem free.
        if ((seen >> 16) as u16).wrapping_sub(seen as u16) == u16::MAX {
            let call = self.lock.call;
            self.lock.context.job().fail(format_args!(
                "{call} on a lock with 65,535 waiters, or one that did not start as 0"
            ));
        }
        seen
    }

    #[inline(always)]
    fn add(&self, value: u32) {
        let add = Atomic::new(AtomicOp::Combine(Operator::Sum), WORD, value.into());
        self.apply(QUEUE, self.lock.home, add, Reply::Discard);
    }

    fn compare_swap(&self, expected: u32, value: u32) -> bool {
        let swap = Atomic::new(AtomicOp::CompareSwap, WORD, value.into());
        self.fetch(Atomic { compare: expected.into(), ..swap }) == expected
    }
}
