//! This PE as the origin of operations: which link a record joins, and when a packet leaves.
//!
//! The first few records after a wait leave at once, since each may be the only one. More than that
//! are a burst, and share packets. Those leave when they are full, when any thread waits, or when
//! the progress thread sees that the burst has paused.

use std::time::{Duration, Instant};

use super::Limits;
use super::link::{Link, Packet};
use super::outbox::Outbox;
use super::roster::Roster;
use super::wire::{LONGEST_HEAD, WORD};
use crate::job::Node;

/// Records that leave at once after a wait: in all, and to one PE. Two cover data and its flag.
const LONE: usize = 8;
const LONE_TO_ONE: usize = 2;

/// How long a packet may stay open during a burst that never pauses, for each so many PEs that the
/// burst goes to. With one time for all, a burst to thousands would send each record alone.
const LONGEST_HOLD: Duration = Duration::from_millis(1);
const PES_TO_A_HOLD: usize = 128;

/// The cost of the packets that may wait for their windows before an issuer has to wait too.
const BACKLOG: usize = 4 << 20;

pub(super) struct Origin {
    limits: Limits,
    /// By world PE, from first use on.
    links: Box<[Option<Box<Link>>]>,
    /// The PEs whose links may have packets.
    busy: Roster,
    /// The PEs whose links are behind their receipts.
    behind: Vec<usize>,
    backlog: usize,
    /// Links whose oldest packet has bulk data.
    flowing: usize,
    /// The targets of the records that have left at once since the last wait.
    lone: Vec<usize>,
    /// Since when some packet has been left open.
    holding: Option<Instant>,
    /// The operations that have been posted since the last tick.
    posted: usize,
}

impl Origin {
    pub(super) fn new(limits: Limits, pes: usize) -> Self {
        let links = std::iter::repeat_with(|| None).take(pes).collect();
        let busy = Roster::new(pes);
        let (behind, backlog, flowing, lone, holding, posted) = Default::default();
        Self { limits, links, busy, behind, backlog, flowing, lone, holding, posted }
    }

    #[inline]
    pub(super) fn link(&mut self, pe: usize) -> &mut Link {
        self.busy.insert(pe);
        self.links[pe].get_or_insert_with(|| Link::new(pe, self.limits.window).into())
    }

    /// Runs a step that may seal, send or retire packets, and keeps the totals.
    pub(super) fn with_link<T>(&mut self, pe: usize, step: impl FnOnce(&mut Link) -> T) -> T {
        let link = self.link(pe);
        let measure = |link: &Link| (link.backlog, usize::from(link.is_flowing()));
        let (before, result, after) = (measure(link), step(link), measure(link));
        self.backlog = self.backlog + after.0 - before.0;
        self.flowing = self.flowing + after.1 - before.1;
        result
    }

    /// Whether a record with `weight` bytes of data fits in the open packet to `pe`.
    #[inline]
    pub(super) fn has_room(&mut self, pe: usize, weight: usize) -> bool {
        let room = self.limits.packet - LONGEST_HEAD * WORD - weight.next_multiple_of(WORD);
        self.link(pe).has_room(room)
    }

    /// The open packet to `pe`, for a record of the lanes `lanes`.
    #[inline]
    pub(super) fn packet(&mut self, outbox: &mut Outbox, pe: usize, lanes: u64) -> &mut Packet {
        let packet = self.link(pe).open(outbox);
        packet.lanes |= lanes;
        packet
    }

    /// Ends an operation to `pe` that nobody waits for.
    #[inline]
    pub(super) fn post(&mut self, outbox: &mut Outbox, pe: usize) {
        self.posted += 1;
        if self.lone.len() < LONE && self.lone.iter().filter(|&&to| to == pe).count() < LONE_TO_ONE
        {
            self.lone.push(pe);
            self.with_link(pe, |link| link.flush(outbox));
        } else {
            self.holding.get_or_insert_with(Instant::now);
        }
    }

    /// Sends every open packet, because a thread waits or the burst is over.
    #[inline]
    pub(super) fn end_burst(&mut self, outbox: &mut Outbox) {
        self.lone.clear();
        if self.holding.is_some() {
            self.flush(outbox);
        }
    }

    fn flush(&mut self, outbox: &mut Outbox) {
        self.holding = None;
        for index in 0..self.busy_pes().len() {
            self.with_link(self.busy[index], |link| link.flush(outbox));
        }
    }

    /// The progress thread's look at the burst. Gives the operations posted since its last.
    pub(super) fn tick(&mut self, outbox: &mut Outbox) -> usize {
        let posted = std::mem::take(&mut self.posted);
        if posted == 0 {
            self.end_burst(outbox);
        } else if let Some(since) = self.holding
            && since.elapsed()
                >= LONGEST_HOLD * self.busy_pes().len().div_ceil(PES_TO_A_HOLD) as u32
        {
            self.flush(outbox);
        }
        posted
    }

    /// The PEs to which something is on its way.
    pub(super) fn busy_pes(&mut self) -> &[usize] {
        self.busy.retain(|pe| self.links[pe].as_ref().is_some_and(|link| !link.is_idle()));
        &self.busy
    }

    /// Whether an issuer must wait before it adds to the link to `pe`.
    pub(super) fn is_congested(&mut self, pe: usize) -> bool {
        self.backlog > BACKLOG && self.link(pe).backlog > 0
    }

    pub(super) fn is_flowing(&self) -> bool {
        self.flowing > 0
    }

    /// See [`Link::take_receipt`].
    pub(super) fn take_receipt(
        &mut self,
        (node, outbox): (&Node, &mut Outbox),
        from: usize,
        applied: u64,
        answer: &[usize],
    ) -> Option<()> {
        if applied > 0 {
            self.link(from).take_receipt(node, applied, answer)?;
            if self.advance_link(outbox, from) && !self.behind.contains(&from) {
                self.behind.push(from);
            }
        }
        Some(())
    }

    /// Retires the packets whose bulk data has arrived after their receipts.
    #[inline]
    pub(super) fn advance(&mut self, outbox: &mut Outbox) {
        if !self.behind.is_empty() {
            let mut behind = std::mem::take(&mut self.behind);
            behind.retain(|&pe| self.advance_link(outbox, pe));
            self.behind = behind;
        }
    }

    /// Says whether the link is still behind.
    fn advance_link(&mut self, outbox: &mut Outbox, pe: usize) -> bool {
        self.with_link(pe, |link| {
            link.advance(outbox);
            link.is_behind()
        })
    }
}
