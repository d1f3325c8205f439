//! A fair lock on a symmetric word.

use std::cell::Cell;
use std::panic::Location;
use std::time::{Duration, Instant};

use super::ticket::{Ticket, Word};
use crate::Context;
use crate::job::{Awaited, Wait};
use crate::memory::{Addr, Atomic, AtomicOp};
use crate::scalar::{Operator, Scalar};

const WORD: Scalar = Scalar::unsigned(4);

/// A lock of 8 symmetric bytes that start as zero: the queue, used on the home PE only, and then a
/// note in which each PE keeps its ticket while it holds the lock. The note shows up a release
/// without a hold, and a holder that has left the job.
#[derive(Clone, Copy)]
pub struct Lock<'a> {
    /// The context that carries the lock's traffic. It must span the world.
    pub context: &'a Context,
    /// The call's name, for messages.
    pub call: &'static str,
    /// The 8 bytes.
    pub at: Addr<'a>,
    /// The PE whose copy holds the queue.
    pub home: usize,
}

impl Lock<'_> {
    /// Waits for the lock, behind those who came earlier.
    #[inline]
    #[track_caller]
    pub fn acquire(self) {
        let (ticket, held) = Ticket::draw(&self);
        if !held {
            self.queue(ticket, Location::caller());
        }
        self.note(Some(ticket));
    }

    /// Takes the lock if it is free.
    #[track_caller]
    pub fn try_acquire(self) -> bool {
        let ticket = Ticket::draw_if_free(&self);
        match ticket {
            Some(_) => self.note(ticket),
            None => self.context.job().after_failed_test(),
        }
        ticket.is_some()
    }

    /// Completes this PE's operations, on every context, and passes the lock on.
    #[inline]
    #[track_caller]
    pub fn release(self) {
        let job = self.context.job();
        let Some(ticket) = self.note_of(job.placement().my_pe()) else {
            job.refuse(format_args!("{} of a lock that this PE does not hold", self.call))
        };
        self.note(None);
        // Stores to the node's memory need no more than the release below.
        job.drain_all();
        ticket.release(&self);
        job.drain_all();
    }

    #[cold]
    fn queue(self, ticket: Ticket, site: &Location) {
        let job = self.context.job();
        let ahead = Cell::new(0);
        let describe = || format!("{}{}, behind {} others", self.call, job.at(site), ahead.get());
        // PEs outside a team have no part in its block.
        let holds = |pe| !self.at.region.extent(pe).is_empty() && self.note_of(pe).is_some();
        let mut asking = job.placement().seat_of(self.home).is_none().then(Asking::new);
        job.wait(Wait { awaited: Awaited::Holder(&holds), describe: &describe }, || {
            if asking.as_ref().is_some_and(|asking| !asking.is_due()) {
                return false;
            }
            ahead.set(ticket.ahead(&self));
            asking.iter_mut().for_each(|asking| asking.put_off(ahead.get()));
            ahead.get() == 0
        });
    }

    #[inline]
    fn note(self, ticket: Option<Ticket>) {
        let note =
            Atomic::new(AtomicOp::Set, WORD, ticket.map_or(0, |ticket| u128::from(ticket.0) + 1));
        self.context.atomic(self.call, self.at.skip(4), note, self.context.my_pe());
    }

    #[inline]
    #[track_caller]
    fn note_of(self, pe: usize) -> Option<Ticket> {
        let fetch = Atomic::new(AtomicOp::Fetch, WORD, 0);
        let note = self.context.atomic_fetch(self.call, self.at.skip(4), fetch, pe);
        note.checked_sub(1).map(|ticket| Ticket(ticket as u16))
    }

    #[inline(always)]
    fn fetch(&self, atomic: Atomic) -> u32 {
        self.context.atomic_fetch(self.call, self.at, atomic, self.home) as u32
    }
}

/// When a waiter asks a home on another node again. It pauses for a share of the time that it has
/// waited, and the longer the further back it stands, so that a queue does not flood the link.
struct Asking {
    began: Instant,
    next: Instant,
}

impl Asking {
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

    fn put_off(&mut self, ahead: u16) {
        let (now, ahead) = (Instant::now(), u32::from(ahead));
        let pause = ((now - self.began) / 32 + Self::HAND_OVER) * ahead;
        self.next = now + pause.min(Self::LONGEST_PAUSE);
    }
}

impl Word for Lock<'_> {
    #[inline]
    fn load(&self) -> u32 {
        self.fetch(Atomic::new(AtomicOp::Fetch, WORD, 0))
    }

    #[inline]
    fn fetch_add(&self, value: u32) -> u32 {
        self.fetch(Atomic::new(AtomicOp::Combine(Operator::Sum), WORD, value.into()))
    }

    #[inline]
    fn add(&self, value: u32) {
        let add = Atomic::new(AtomicOp::Combine(Operator::Sum), WORD, value.into());
        self.context.atomic(self.call, self.at, add, self.home);
    }

    fn compare_swap(&self, expected: u32, value: u32) -> bool {
        let swap = Atomic::new(AtomicOp::CompareSwap, WORD, value.into());
        self.fetch(Atomic { compare: expected.into(), ..swap }) == expected
    }
}
