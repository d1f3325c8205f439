//! Collectives in the order of a user's stream, on symmetric buffers. None waits on the host.
//!
//! Data moves between two barriers, and the first member on each card moves it for all on that
//! card. Members do not compare their calls, since they never meet on the host.

use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

use super::Stream;
use super::beacon::{Counter, MAX_TEAMS};
use super::fold::{Extent, Folding};
use super::kernels::MAX_SEATS;
use super::lane::Route;
use crate::collective::{Call, Collective};
use crate::memory::{Action, Addr, Dim, Grid};
use crate::scalar::{Cmp, Operator, Scalar};
use crate::team::Team;
use crate::{Context, Result};

/// Which bytes of whose source a member's destination gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Movement {
    /// One part, the root's.
    Broadcast {
        /// The member that gives.
        root: usize,
        /// Whether its own destination is written too.
        to_root: bool,
    },
    /// Each member's one part, in order.
    Collect,
    /// Of each member's parts, in order, the one that has the receiver's number.
    Alltoall {
        /// The distances between elements in the destination and in the source.
        strides: [usize; 2],
    },
}

impl Stream {
    /// Holds the stream until every member's stream has got to its barrier.
    #[track_caller]
    pub fn barrier(&self, team: &Team, call: &'static str) {
        let _alone = team.begin(call, Call::of(Collective::Barrier));
        self.meet(team, call);
    }

    /// Copies parts of `count` elements of `size` bytes from each `source` to each `dest`.
    #[track_caller]
    pub fn exchange(
        &self,
        context: &Context,
        call: &'static str,
        movement: Movement,
        dest_and_source: [Addr; 2],
        size: usize,
        count: usize,
    ) {
        let (team, lane, n) = (context.team(), self.lane(call), context.team().n_pes());
        let (parts, strides) = match movement {
            Movement::Broadcast { root, .. } => {
                team.expect_pe(call, "from", root);
                ([1, 1], [1, 1])
            }
            Movement::Collect => ([n, 1], [1, 1]),
            Movement::Alltoall { strides } => ([n, n], strides),
        };
        if strides.contains(&0) {
            self.job.refuse(format_args!("{call} with a stride of 0"));
        }
        let mut lens = [0; 2];
        for side in 0..2 {
            let elements = team.bytes(call, 1, [count, parts[side]]);
            lens[side] = team
                .bytes(call, size, [elements, strides[side]])
                .saturating_sub((strides[side] - 1).saturating_mul(size));
        }
        let [dest_step, source_step] = strides.map(|stride| stride.saturating_mul(size));
        let dim = Dim { count, remote: dest_step, local: source_step.cast_signed() };
        let part = Grid::new(size, std::iter::once(dim)).expect("the sizes have been checked");

        self.between_barriers(context, call, dest_and_source, lens, |buffers| {
            let copy = |to: usize, dest_part: usize, from: usize, source_part: usize| {
                let dest = buffers[to][0].wrapping_add(dest_part * count * dest_step);
                let source = buffers[from][1].wrapping_add(source_part * count * source_step);
                if dest == source && dest_step == source_step || size * count == 0 {
                    return Ok(());
                }
                let route = Route::new(Action::Put, part.pattern(), dest, source);
                // SAFETY: `between_barriers` has checked both buffers, and the parts lie within them.
                unsafe { lane.walk(route, 0..size * count, ptr::null()) }
            };
            let workers = self.job.link(call).workers(team);
            (0..n).filter(|&member| workers[member] == team.my_pe()).try_for_each(|to| {
                let mut everyone = (to..n).chain(0..to);
                match movement {
                    Movement::Broadcast { root, to_root: false } if root == to => Ok(()),
                    Movement::Broadcast { root, .. } => copy(to, 0, root, 0),
                    Movement::Collect => everyone.try_for_each(|from| copy(to, from, from, 0)),
                    Movement::Alltoall { .. } => {
                        everyone.try_for_each(|from| copy(to, from, from, to))
                    }
                }
            })
        });
    }

    /// Folds the members' `source` into `count` elements of each member's `dest`.
    #[track_caller]
    pub fn fold(
        &self,
        context: &Context,
        call: &'static str,
        (scalar, operator, extent): (Scalar, Operator, Extent),
        dest_and_source: [Addr; 2],
        count: usize,
    ) {
        let (team, lane) = (context.team(), self.lane(call));
        let parts = if extent == Extent::Scatter { team.n_pes() } else { 1 };
        let lens = [1, parts].map(|parts| team.bytes(call, scalar.size(), [count, parts]));
        self.between_barriers(context, call, dest_and_source, lens, |buffers| {
            let folding = Folding { scalar, operator, extent, len: lens[0], buffers };
            // SAFETY: `between_barriers` has checked the buffers.
            unsafe { self.job.link(call).fold(lane, team, &folding) }
        });
    }

    /// Gives `work` each member's two buffers.
    #[track_caller]
    fn between_barriers(
        &self,
        context: &Context,
        call: &'static str,
        at: [Addr; 2],
        lens: [usize; 2],
        work: impl FnOnce(&[[*mut u8; 2]]) -> Result<()>,
    ) {
        let team = context.team();
        let _alone = team.begin(call, Call::of(Collective::Barrier));
        let mut buffers = Vec::with_capacity(team.n_pes());
        for pe in 0..team.n_pes() {
            let dest = self.remote(context, call, "on", at[0], lens[0], pe);
            buffers.push([dest, self.remote(context, call, "on", at[1], lens[1], pe)]);
        }
        self.meet(team, call);
        self.expect(call, work(&buffers));
        self.meet(team, call);
    }

    #[track_caller]
    fn meet(&self, team: &Team, call: &str) {
        let (lane, beacon) = (self.lane(call), team.beacon());
        if !std::sync::Arc::ptr_eq(team.job(), &self.job) {
            self.job.refuse(format_args!("{call} with a team of another job"));
        }
        let Some(counters) = team.counters(self.job.link(call), Counter::Streams) else {
            self.job.refuse(format_args!(
                "{call} needs a team of at most {MAX_SEATS} PEs on one node, among each PE's first {MAX_TEAMS} live teams"
            ))
        };
        let count = beacon.enqueued.fetch_add(1, Relaxed) + 1;
        let mut others: Vec<_> = counters.map(|(word, start)| (word, start + count)).collect();
        let (own, arrived) = others.remove(team.my_pe());
        let has_moved = beacon.stream.swap(self.raw().addr(), Relaxed) != self.raw().addr();
        // SAFETY: the counters are pinned as long as the job has streams.
        self.expect(call, unsafe {
            // The count must not overtake that of a barrier on the team's last stream.
            let before = if has_moved && count > 1 { &[(own, arrived - 1)][..] } else { &[] };
            lane.signal_and_wait(None, Cmp::Ge, before)
                .and_then(|()| lane.signal_and_wait(Some((own, arrived)), Cmp::Ge, &others))
        });
    }
}
