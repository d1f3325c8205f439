//! Reductions and scans by kernels, for the host's collectives and for those on streams.
//!
//! PEs that share a card would only take turns, so the first member on each card works for all.

use std::ptr;

use super::Link;
use super::kernels::{Fold, Kernel, MAX_SEATS};
use super::lane::Lane;
use crate::Result;
use crate::scalar::{Operator, Scalar};
use crate::team::Team;

/// Which of the members' elements a member's result holds. The first three are those of `fold.hpp`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// Everyone's.
    All,
    /// Its own, and those of the members before it.
    Inclusive,
    /// Those of the members before it; zeroes for the first.
    Exclusive,
    /// Everyone's, from the part of their sources that has its number.
    Scatter,
}

/// A reduction or scan over the members of a one-node team.
pub(crate) struct Folding<'a> {
    pub(crate) scalar: Scalar,
    pub(crate) operator: Operator,
    pub(crate) extent: Extent,
    /// Bytes in each destination.
    pub(crate) len: usize,
    /// The card's address of each member's destination and source.
    pub(crate) buffers: &'a [[*mut u8; 2]],
}

impl Link {
    /// Whether kernels can fold for `team`.
    pub(crate) fn can_fold(team: &Team) -> bool {
        team.spread.is_none() && team.n_pes() <= MAX_SEATS
    }

    /// For each member, the first member on its card.
    pub(super) fn workers(&self, team: &Team) -> Vec<usize> {
        let placement = team.job().placement();
        let cards: Vec<_> = team
            .world_pes()
            .map(|pe| placement.seat_of(pe).map(|seat| &self.cards[seat]))
            .collect();
        cards.iter().map(|card| cards.iter().take_while(|other| *other != card).count()).collect()
    }

    /// Does this PE's share on the engine's own stream, and waits for that.
    ///
    /// # Safety
    /// Every member's buffers must be valid.
    pub(crate) unsafe fn fold_now(&self, team: &Team, folding: &Folding) -> Result<()> {
        if self.workers(team)[team.my_pe()] != team.my_pe() {
            return Ok(());
        }
        self.gpu.with_queue(|queue| {
            // SAFETY: the caller vouches for the buffers.
            unsafe { self.fold(queue.lane(), team, folding)? };
            queue.drain()
        })
    }

    /// Enqueues this PE's share.
    ///
    /// # Safety
    /// Every member's buffers must be valid until it is done.
    pub(super) unsafe fn fold(&self, lane: Lane, team: &Team, folding: &Folding) -> Result<()> {
        let &Folding { scalar, operator, extent, len, buffers } = folding;
        let (workers, me) = (self.workers(team), team.my_pe());
        let launch = |begin: usize, end: usize, only: Option<usize>| {
            let mut fold = Fold {
                size: buffers.len(),
                begin,
                end,
                addresses: begin,
                operator: operator as u32,
                extent: if only.is_some() { Extent::All } else { extent } as u32,
                sources: [ptr::null(); MAX_SEATS],
                destinations: [ptr::null_mut(); MAX_SEATS],
            };
            for (member, &[dest, source]) in buffers.iter().enumerate() {
                let source = source.wrapping_add(only.unwrap_or(0) * len);
                let dest =
                    if only.is_none_or(|only| only == member) { dest } else { ptr::null_mut() };
                (fold.sources[member], fold.destinations[member]) = (source, dest);
                fold.addresses |= source.addr() | dest.addr();
            }
            let unit = if fold.addresses.is_multiple_of(16) { 16 } else { scalar.size() };
            // SAFETY: the caller vouches for the buffers.
            unsafe { lane.launch(Kernel::Fold(scalar), (end - begin).div_ceil(unit), &fold) }
        };
        if len == 0 || workers[me] != me {
            return Ok(());
        }
        if extent == Extent::Scatter {
            let mut mine = (0..buffers.len()).filter(|&member| workers[member] == me);
            return mine.try_for_each(|member| launch(0, len, Some(member)));
        }
        let cards_before =
            |end: usize| (0..end).filter(|&member| workers[member] == member).count();
        let slice = len.div_ceil(cards_before(workers.len())).next_multiple_of(256);
        let begin = cards_before(me) * slice;
        if begin < len { launch(begin, len.min(begin + slice), None) } else { Ok(()) }
    }
}
