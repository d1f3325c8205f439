//! Collectives in the order of a user's stream, on symmetric buffers. None waits on the host.
//!
//! Data moves once all members have arrived and before any leaves, and the first member on each GPU
//! moves it for all on that GPU. The barrier compares a digest of each member's call. The proxy runs
//! the collectives of a team that spans nodes.

use std::fmt::Write;
use std::panic::Location;
use std::ptr;
use std::sync::Arc;

use super::CheckedStream;
use super::proxy::{ProxiedCall, StreamWork};
use crate::analysis::CallDetail;
use crate::backend::gpu::{DeviceTransfer, Extent, GpuTeam, ReducePlan};
use crate::base::{Checked, Result, digest, misuse};
use crate::collective::{CollectiveKind, Operands, Reduction, Task};
use crate::memory::{Action, Dim, Grid};
use crate::ops::Collective;
use crate::ops::collective::CheckedCollective;
use crate::ops::issue::OperationCheck;
use crate::team::TeamState;

impl CheckedStream {
    /// Holds the stream until every member's stream has got to its barrier.
    #[track_caller]
    pub fn barrier(&self, team: &TeamState, call: &'static str) -> Checked<()> {
        if !team.is_on_one_node() {
            return self.by_proxy(team, call, ProxiedCall::barrier(call, 0));
        }
        self.quiet(call)?;
        self.between_barriers(team, call, (0, &|| call.into()), None)
    }

    #[inline(never)]
    #[track_caller]
    pub(in crate::ops) fn collective(
        &self,
        team: &TeamState,
        call: &'static str,
        checked: CheckedCollective,
    ) -> Checked<()> {
        let CheckedCollective { collective, signature, operands, lens } = checked;
        let Operands { count, size, .. } = operands;
        if count == 0 {
            return self.barrier(team, call);
        }
        let (Some(dest), Some(source)) = (operands.dest.addr, operands.source.addr) else {
            return misuse!("{call} with a buffer that is not symmetric");
        };
        let members =
            if team.is_on_one_node() { 0..team.n_pes() } else { team.my_pe()..team.my_pe() + 1 };
        let mut buffers = Vec::with_capacity(members.len());
        for pe in members {
            let check = OperationCheck { team, call, pe, stream: Some(self) };
            let address = |at, len| self.address(call, check.range("on", at, len)?, len);
            buffers.push([address(dest, lens[0])?, address(source, lens[1])?]);
        }
        if !team.is_on_one_node() {
            return self.by_proxy(team, call, ProxiedCall::new(call, checked));
        }
        let peers = self.job.gpu_peers(call)?;
        let work = || {
            let (workers, me, n) = (peers.workers(team.local_ranks()), team.my_pe(), team.n_pes());
            let reduce = |reduction: Reduction, extent| {
                let (scalar, operator) = reduction.arithmetic.expect("a GPU has the type");
                let plan = ReducePlan { scalar, operator, extent, len: lens[0], buffers: &buffers };
                // SAFETY: the buffers have been checked.
                unsafe { plan.enqueue(self.inner.get(), &workers, me) }
            };
            let strides =
                if let Collective::Alltoall(_, strides) = collective { strides } else { [1, 1] };
            let [dest_step, source_step] =
                strides.map(|stride| stride.cast_unsigned().saturating_mul(size));
            let dim = Dim { count, remote: dest_step, local: source_step.cast_signed() };
            let part = Grid::new(size, std::iter::once(dim)).expect("the sizes have been checked");
            let copy = |to: usize, dest_part: usize, from: usize, source_part: usize| {
                let dest = buffers[to][0].wrapping_add(dest_part * count * dest_step);
                let source = buffers[from][1].wrapping_add(source_part * count * source_step);
                if dest == source && dest_step == source_step || size == 0 {
                    return Ok(());
                }
                let mut plan = DeviceTransfer::new(Action::Put, part.pattern(), dest, source);
                plan.within_host = !operands.dest.on_device && !operands.source.on_device;
                // SAFETY: the buffers have been checked, and the parts lie within them.
                unsafe { self.inner.get().transfer(plan, 0..size * count, ptr::null()) }
            };
            let mut served = (0..n).filter(|&member| workers[member] == me);
            let mut pairs =
                served.clone().flat_map(|to| (to..n).chain(0..to).map(move |from| (to, from)));
            match collective {
                Collective::Broadcast(_, root, to_root) => served.try_for_each(|to| {
                    if to_root || to != root { copy(to, 0, root, 0) } else { Ok(()) }
                }),
                Collective::Fcollect(_) => pairs.try_for_each(|(to, by)| copy(to, by, by, 0)),
                Collective::Alltoall(..) => pairs.try_for_each(|(to, by)| copy(to, by, by, to)),
                Collective::Reduce(reduction) => reduce(reduction, Extent::All),
                Collective::ReduceScatter(reduction) => reduce(reduction, Extent::Scatter),
                Collective::Scan(reduction, true) => reduce(reduction, Extent::Inclusive),
                Collective::Scan(reduction, false) => reduce(reduction, Extent::Exclusive),
            }
        };
        let describe = || {
            let mut text = format!("{call} on {count} elements of {size} bytes");
            signature.root.map(|root| write!(text, " with root {root}"));
            text + &format!(" from offset {} to offset {}", source.offset, dest.offset)
        };
        let digest =
            digest((signature.tag(), [dest, source].map(|at| (at.region.id(), at.offset))));
        self.between_barriers(team, call, (digest, &describe), Some(&work))
    }

    /// Enqueues a barrier that compares the members' `identity`, and with `work` that and a second.
    #[track_caller]
    fn between_barriers(
        &self,
        team: &TeamState,
        call: &'static str,
        identity: (u64, &dyn Fn() -> String),
        work: Option<&dyn Fn() -> Result<()>>,
    ) -> Checked<()> {
        let peers = self.job.gpu_peers(call)?;
        self.on_team(team, call, |team| peers.collective(self.inner.get(), team, identity, work))
    }

    #[track_caller]
    fn by_proxy(&self, team: &TeamState, name: &'static str, mut call: ProxiedCall) -> Checked<()> {
        call.site = Location::caller();
        self.on_team(team, name, |on_gpu| {
            let team = TeamState::in_gpu_slot(&self.job, team.gpu_slot().index())
                .expect("the caller holds the team");
            let work = StreamWork::Collective(team, Arc::new(call));
            on_gpu.in_order(self.inner.get(), || self.hand_to_proxy(&self.inner, work))
        })
    }

    /// Has `enqueue` add a collective of `team` to the stream.
    #[track_caller]
    fn on_team(
        &self,
        team: &TeamState,
        call: &'static str,
        enqueue: impl FnOnce(&GpuTeam) -> Result<()>,
    ) -> Checked<()> {
        let task = Task::reserve(team, call, CollectiveKind::Barrier.with(0), Location::caller())?;
        if !Arc::ptr_eq(team.job(), &self.job) {
            return misuse!("{call} with a team of another job");
        }
        let found = self.job.node.gpu_teams.get(team.gpu_slot().index());
        let Some(team) = found.filter(|team| team.has_collectives()) else {
            let [pes, teams] = GpuTeam::LIMITS;
            return misuse!(
                "{call} needs a team among each PE's first {teams} live ones, and of at most {pes} PEs if they share a node"
            );
        };
        let _watched = self.job.watch(call).inspect(|call| {
            call.begin(CallDetail::default());
            call.begin_stream_phase(Some(task.id()));
        });
        self.expect(call, enqueue(&team))
    }
}
