//! Makes each team known to the GPU back end, which keeps it as a plain list of members.
//!
//! The proxy runs the collectives of streams and kernels on a team that spans nodes. Those may overlap with each
//! other and with the host's. So each of the three has its own copy of the team, with its own sync areas and its
//! own channel between nodes.

use std::sync::Arc;

use super::{SyncArea, TeamState};
use crate::backend::gpu::{GpuTeam, LocalGpu, TeamSlot};
use crate::base::{Checked, misuse};
use crate::runtime::Job;

/// Where a team's collectives are called from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CallOrigin {
    Host,
    Stream,
    Kernel,
}

impl CallOrigin {
    /// What follows a call in a message.
    pub(crate) fn words(self) -> &'static str {
        ["", " on a stream", " in a kernel"][self as usize]
    }
}

/// The bytes of one member's sync areas.
pub(super) fn sync_areas_len(job: &Job) -> usize {
    size_of::<SyncArea>() * if LocalGpu::IS_BUILT && job.network.is_some() { 3 } else { 1 }
}

impl TeamState {
    /// The team that has `slot`, unless it has been dropped.
    pub(crate) fn in_gpu_slot(job: &Job, slot: Option<usize>) -> Option<Arc<Self>> {
        job.node.gpu_teams.get(slot)?.owner.upgrade()?.downcast().ok()
    }

    /// The copy of a team that spans nodes for the collectives of streams, or of kernels.
    pub(crate) fn for_proxy(&self, origin: CallOrigin) -> &Self {
        self.for_proxy[origin as usize - 1].get_or_init(|| {
            Box::new(Self {
                job: self.job.clone(),
                pes: self.pes.clone(),
                by_world_pe: self.by_world_pe.clone(),
                local_members: self
                    .local_members
                    .iter()
                    .map(|member| member.skip(origin as usize))
                    .collect(),
                nodes: self.nodes.clone(),
                origin,
                collectives: Default::default(),
                for_proxy: Default::default(),
                ..*self
            })
        })
    }

    /// What tells its collectives' messages from those of other teams.
    #[inline]
    pub(crate) fn channel(&self) -> u64 {
        self.id | (self.origin as u64) << 62
    }

    /// What tells them apart for `member` in fewer bits, if the team spans nodes.
    #[inline]
    pub(crate) fn port(&self, member: usize) -> u16 {
        self.nodes
            .as_ref()
            .map_or(u16::MAX, |it| it.ports[member])
            .saturating_add(self.origin as u16)
    }

    pub(crate) fn gpu_slot(&self) -> &TeamSlot {
        &self.local_members[self.local_rank].sync_area().gpu_slot
    }

    /// The local rank of each member on this node.
    pub(crate) fn local_ranks(&self) -> impl Iterator<Item = usize> + Clone {
        let placement = self.job.placement();
        self.local_members.iter().filter_map(|member| placement.local_rank_of(member.place.pe))
    }

    /// Every member must have published its slot by now.
    pub(super) fn register_for_gpus(self: &Arc<Self>) {
        let (node, Some(slot)) = (&self.job.node, self.gpu_slot().index()) else { return };
        if LocalGpu::IS_BUILT {
            let slots = self.local_members.iter().map(|member| &member.sync_area().gpu_slot);
            let (owner, local) = (Arc::<Self>::downgrade(self), self.local_ranks().zip(slots));
            let team = GpuTeam::new(owner, [slot, self.rank, self.size], self.pes.clone(), local);
            node.expect(node.gpu_teams.insert(team, node.own_gpu_peers()));
        }
    }

    /// The bits of this team as a kernel's `symheap::Team`.
    pub fn for_kernels(&self, job: &Job, call: &str) -> Checked<usize> {
        if !std::ptr::eq(job, &**self.job()) {
            return misuse!("{call} with a team of another job");
        }
        match (job.gpu_peers(call)?, self.gpu_slot().index()) {
            (_, Some(0)) => Ok(0),
            (peers, Some(slot)) => Ok(peers.team_record(slot).addr()),
            (_, None) => misuse!(
                "{call} with a team that was made while this PE had {} others",
                GpuTeam::LIMITS[1]
            ),
        }
    }

    /// Lets kernels find this team by `name`, the handle that a C program has for it.
    pub fn name_for_kernels(&self, name: usize) {
        let node = &self.job.node;
        node.expect(node.gpu_teams.name(self.gpu_slot(), name, node.own_gpu_peers()));
    }
}
