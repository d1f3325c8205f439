//! Every member's data to all, joined in the members' order.

use super::round::Small;
use super::{AllGather, Call, Collective, Element, Exchange, Round};
use crate::memory::{Local, Pattern};
use crate::scalar::{Operator, Scalar};
use crate::sync::PAYLOAD;
use crate::team::{Spread, Team};

impl Team {
    /// Joins `count` elements of each member's `source` in `dest`.
    ///
    /// # Safety
    /// `source` must be valid for `count` elements, and `dest` for as many from each member.
    #[track_caller]
    pub unsafe fn fcollect(
        &self,
        call: &'static str,
        dest: Local,
        source: Local,
        element: Element,
        count: usize,
    ) {
        let len = self.bytes(call, element.size, [count, self.n_pes()]) / self.n_pes();
        let round = self.begin(call, Call::on(Collective::Fcollect, element, count));
        // SAFETY: the caller vouches for the buffers.
        unsafe { round.join(dest, source, &|_| len) };
    }

    /// [`Self::fcollect`] with a `count` that may differ between members. `dest` is told the total
    /// count, which is also returned, and gives the place for it.
    ///
    /// # Safety
    /// `source` must be valid for `count` elements, and what `dest` gives for the total.
    #[track_caller]
    pub unsafe fn collect<'a>(
        &self,
        call: &'static str,
        dest: impl FnOnce(usize) -> Local<'a>,
        source: Local,
        element: Element,
        count: usize,
    ) -> usize {
        self.bytes(call, element.size, [count, 1]);
        let round =
            self.begin(call, Call { element: Some(element), ..Call::of(Collective::Collect) });
        let counts = round.gather(count);
        let total = counts.iter().copied().fold(0, usize::saturating_add);
        let dest = round.without_unwinding(|| dest(total));
        // SAFETY: the caller vouches for the buffers.
        unsafe { round.join(dest, source, &|rank| counts[rank] * element.size) };
        total
    }
}

impl AllGather for Round<'_> {
    fn all_gather(&self, mine: &[u8]) -> Vec<u8> {
        let mut all = vec![0; mine.len() * self.team.n_pes()];
        // SAFETY: `all` has room for each member's bytes. It never takes more than that from any.
        unsafe {
            self.join(Local::private(all.as_mut_ptr()), Local::private(mine.as_ptr()), &|_| {
                mine.len()
            })
        };
        all
    }
}

impl Round<'_> {
    /// Runs the caller's code in the middle of a collective. A panic there ends the job, as this PE
    /// would be out of step with the others for good.
    pub(super) fn without_unwinding<T>(&self, work: impl FnOnce() -> T) -> T {
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|_| {
            self.node().fail(format_args!("{} was left half done by a panic", self.name))
        })
    }

    /// [`Self::join`] for a post's worth in all: each member fills in its part, and the rest is zero.
    unsafe fn join_in_one_step(&self, dest: Local, source: Local, len: &dyn Fn(usize) -> usize) {
        let (me, mut all) = (self.team.my_pe(), Small::zeroed());
        let [start, total] = [me, self.team.n_pes()].map(|ranks| (0..ranks).map(len).sum());
        let all = Local::private(all.as_mut_ptr());
        // SAFETY: the caller vouches for the buffers, and for the total.
        unsafe {
            self.node().copy(all.skip(start), source, len(me));
            self.combine(dest, all, total, 1, Scalar::unsigned(1).kernel(Operator::Or));
        }
    }

    /// `len` gives each member's bytes, alike on all.
    unsafe fn join(&self, dest: Local, source: Local, len: &dyn Fn(usize) -> usize) {
        let team = self.team;
        if team.spread.is_some() {
            if (0..team.n_pes()).map(len).fold(0, usize::saturating_add) <= PAYLOAD {
                // SAFETY: the caller vouches for the buffers.
                return unsafe { self.join_in_one_step(dest, source, len) };
            }
            self.barrier();
        }
        let lens = || team.neighbours.iter().map(|member| len(member.rank));
        // SAFETY: the caller vouches for the buffers, and each fetch takes what its member offers.
        unsafe {
            let offer = self.offer_on_node(source, len(team.my_pe()), lens().max().unwrap_or(0));
            let fetch_all = |to: Local| {
                lens().enumerate().fold(0, |at, (seat, len)| {
                    offer.fetch(seat, 0, Pattern::Run(len), to.skip(at));
                    at + len
                })
            };
            let Some(spread) = &team.spread else {
                fetch_all(dest);
                return offer.close();
            };

            let leaders = self.leaders();
            let mut data = Vec::new();
            if leaders.is_some() {
                data.resize(lens().sum(), 0);
                fetch_all(Local::private(data.as_mut_ptr()));
            }
            offer.close();
            if let Some(leaders) = leaders {
                let mut node_lens = vec![0; spread.leaders.len()];
                (0..team.n_pes())
                    .for_each(|rank| node_lens[spread.node_of[rank] as usize] += len(rank));
                data = in_rank_order(
                    &leaders.all_gather(data, &node_lens),
                    leaders.me,
                    &node_lens,
                    spread,
                    len,
                );
            }
            self.broadcast_on_node(
                dest,
                Local::private(data.as_ptr()),
                (0..team.n_pes()).map(len).sum(),
                0,
            );
        }
    }
}

/// Sorts `data`, which is grouped by node and begins with node `first`.
fn in_rank_order(
    data: &[u8],
    first: usize,
    node_lens: &[usize],
    spread: &Spread,
    len: &dyn Fn(usize) -> usize,
) -> Vec<u8> {
    let mut unread = vec![&data[..0]; node_lens.len()];
    (first..node_lens.len()).chain(0..first).fold(data, |rest, node| {
        unread[node] = rest;
        &rest[node_lens[node]..]
    });
    let mut sorted = Vec::with_capacity(data.len());
    for (rank, &node) in spread.node_of.iter().enumerate() {
        let (part, rest) = unread[node as usize].split_at(len(rank));
        sorted.extend_from_slice(part);
        unread[node as usize] = rest;
    }
    sorted
}
