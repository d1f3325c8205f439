//! What streams and kernels know of each team.
//!
//! Each member gives a team a slot, which picks its barrier words in its control block and its
//! record in its device table. Every team gets one when it is formed, GPU or no GPU, so that its
//! first collective on a stream need not meet the other members on the host. A slot is used again
//! once the streams have passed its last collective.

use std::any::Any;
use std::collections::VecDeque;
use std::mem::offset_of;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, Weak};

use super::barrier::StreamOrder;
use super::{NodeTopology, Peers};
use crate::backend::gpu::device::layout::{
    DeviceTable, MAX_LOCAL_PES, MAX_TEAMS, TeamMember, TeamRecord,
};
use crate::base::{Result, lock};

/// The low bits of a kernel's barrier word hold the collective's tag, and the others its count.
const TAG_BITS: u32 = 20;
/// The most device memory for the teams' lists of members. It is short only in a job of thousands of PEs.
const ALL_LISTS: usize = 64 << 20;

/// A member's slot. It lies in shared memory, and the collective that forms the team publishes it.
#[repr(C)]
pub(crate) struct TeamSlot {
    index: AtomicUsize,
    /// The count of kernels' barriers that the slot began with. It goes on rising from team to
    /// team, because a slow member of the last team may still be waiting to see it.
    start: AtomicU64,
}

impl TeamSlot {
    /// Its number, unless the PE had too many teams.
    pub(crate) fn index(&self) -> Option<usize> {
        Some(self.index.load(Relaxed)).filter(|&index| index < MAX_TEAMS)
    }
}

#[derive(Clone, Copy)]
pub(super) struct GpuMember {
    pub(super) local_rank: usize,
    pub(super) slot: usize,
    start: u64,
}

/// This PE's membership of a team.
pub(crate) struct GpuTeam {
    slot: usize,
    pub(super) rank: usize,
    size: usize,
    /// Unless they are all PEs in order.
    world_pes: Option<Arc<[u32]>>,
    pub(super) spans_nodes: bool,
    /// The team itself, for the proxy.
    pub(crate) owner: Weak<dyn Any + Send + Sync>,
    /// Empty unless the GPUs of this node can run its collectives by themselves.
    pub(super) members: Box<[GpuMember]>,
    name: AtomicUsize,
    pub(super) has_used_streams: AtomicBool,
    pub(super) order: Mutex<StreamOrder>,
}

impl GpuTeam {
    /// The most members on one node, and the most teams of each, for collectives on GPUs.
    pub(crate) const LIMITS: [usize; 2] = [MAX_LOCAL_PES, MAX_TEAMS];

    /// From the local rank and the slot of each member on this node.
    pub(crate) fn new<'a>(
        owner: Weak<dyn Any + Send + Sync>,
        [slot, rank, size]: [usize; 3],
        world_pes: Option<Arc<[u32]>>,
        local: impl Iterator<Item = (usize, &'a TeamSlot)> + Clone,
    ) -> Self {
        let member = |(local_rank, slot): (_, &TeamSlot)| {
            Some(GpuMember { local_rank, slot: slot.index()?, start: slot.start.load(Relaxed) })
        };
        let spans_nodes = local.clone().count() < size;
        let members: Box<[_]> = local.take(MAX_LOCAL_PES).map_while(member).collect();
        let members = if members.len() == size { members } else { Box::default() };
        let (name, has_used_streams, order) = Default::default();
        Self {
            slot,
            rank,
            size,
            world_pes,
            spans_nodes,
            owner,
            members,
            name,
            has_used_streams,
            order,
        }
    }

    pub(crate) fn has_collectives(&self) -> bool {
        self.spans_nodes || !self.members.is_empty()
    }
}

/// This PE's slots. Its methods take the node's [`Peers`] once there are any.
#[derive(Default)]
pub(crate) struct TeamTable(Mutex<Slots>);

#[derive(Default)]
struct Slots {
    /// The latest team in each slot. One that was dropped stays, since its streams may still run.
    teams: Vec<Option<Arc<GpuTeam>>>,
    /// The slots that were given up, oldest first.
    free: VecDeque<usize>,
}

impl TeamTable {
    /// Fills `slot` in for a team that is being formed.
    pub(crate) fn reserve(&self, slot: &TeamSlot, peers: Option<&Peers>) {
        let Slots { teams, free } = &mut *lock(&self.0);
        let is_idle =
            |&mut index: &mut usize| teams[index].as_ref().is_none_or(|team| team.is_idle());
        let index = free.pop_front_if(is_idle).unwrap_or(teams.len());
        slot.index.store(index, Relaxed);
        if index == teams.len() && index < MAX_TEAMS {
            teams.push(None);
        } else if let Some(peers) = peers.filter(|_| index < MAX_TEAMS) {
            let words = &peers.block(peers.node.me).kernel_barriers[index];
            // Pairs with the fence before a kernel's store.
            slot.start
                .store(words[0].load(Acquire).max(words[1].load(Acquire)) >> TAG_BITS, Relaxed);
        }
    }

    pub(crate) fn insert(&self, team: GpuTeam, peers: Option<&Peers>) -> Result<()> {
        let team = Arc::new(team);
        lock(&self.0).teams[team.slot] = Some(team.clone());
        peers.map_or(Ok(()), |peers| peers.record(&team))
    }

    pub(crate) fn get(&self, slot: Option<usize>) -> Option<Arc<GpuTeam>> {
        lock(&self.0).teams.get(slot?)?.clone()
    }

    pub(super) fn all(&self) -> Vec<Arc<GpuTeam>> {
        lock(&self.0).teams.iter().flatten().cloned().collect()
    }

    /// Lets kernels find the team in `slot` by `name`, or no longer if that is zero.
    pub(crate) fn name(&self, slot: &TeamSlot, name: usize, peers: Option<&Peers>) -> Result<()> {
        let Some(team) = self.get(slot.index()) else { return Ok(()) };
        team.name.store(name, Relaxed);
        let place =
            |peers: &Peers| peers.team_record(team.slot).wrapping_add(offset_of!(TeamRecord, name));
        peers.map_or(Ok(()), |peers| peers.write(place(peers), &name))
    }

    pub(crate) fn release(&self, slot: &TeamSlot, peers: Option<&Peers>) {
        let Some(index) = slot.index() else { return };
        // A drop has no one to tell, and the next call meets the same error.
        _ = self.name(slot, 0, peers);
        lock(&self.0).free.push_back(index);
    }
}

impl NodeTopology {
    /// The bytes that one team's lists can take: its members' counters, and their numbers.
    pub(super) fn list_len(&self) -> usize {
        (self.world_pes.len() * size_of::<TeamMember>() + self.n_pes * size_of::<u32>())
            .next_multiple_of(16)
    }

    pub(super) fn teams_with_lists(&self) -> usize {
        (ALL_LISTS / self.list_len()).clamp(2, MAX_TEAMS)
    }
}

impl Peers {
    /// The GPU's address for the record of the team in `slot`.
    pub(crate) fn team_record(&self, slot: usize) -> *mut u8 {
        let offset = offset_of!(DeviceTable, teams) + slot * size_of::<TeamRecord>();
        self.table.base().wrapping_add(offset)
    }

    /// Tells kernels of the teams that were formed before the GPU was opened.
    pub(crate) fn record_teams(&self) -> Result<()> {
        self.teams.all().iter().try_for_each(|team| self.record(team))
    }

    fn record(&self, team: &GpuTeam) -> Result<()> {
        let (mut members, mut world_pes, mut route) =
            (std::ptr::null_mut(), std::ptr::null_mut(), 0);
        if team.slot < self.node.teams_with_lists() {
            let member = |member: &GpuMember| TeamMember {
                counter: self
                    .on_gpu(&self.block(member.local_rank).kernel_barriers[member.slot])
                    .addr(),
                start: member.start,
            };
            let counters = Vec::from_iter(team.members.iter().map(member));
            let pes = team.world_pes.clone().unwrap_or_else(|| (0..team.size as u32).collect());
            members = self
                .table
                .base()
                .wrapping_add(size_of::<DeviceTable>() + team.slot * self.node.list_len());
            world_pes = members.wrapping_add(size_of_val(&counters[..]));
            self.write(members, &counters[..]).and_then(|()| self.write(world_pes, &pes[..]))?;
            route = u32::from(team.has_collectives()) + u32::from(team.spans_nodes);
        }
        let [size, rank, slot] = [team.size, team.rank, team.slot].map(|number| number as u32);
        let name = team.name.load(Relaxed);
        let record = TeamRecord { name, barriers: 0, size, rank, slot, route, world_pes, members };
        self.write(self.team_record(team.slot), &record)?;
        let count = self.table.base().wrapping_add(offset_of!(DeviceTable, team_count));
        // The lock keeps a smaller count from overtaking a larger one.
        self.write(count, &lock(&self.teams.0).teams.len())
    }
}
