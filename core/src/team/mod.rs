//! Teams: ordered sets of PEs, their numbering, and how they are made. It knows no collective
//! algorithm.
//!
//! Each member keeps a sync area in its scratch memory, with its mailbox for the team's barriers. A
//! team is made by telling every member the offsets of the others' areas, through an all-gather of
//! the parent (`split.rs`) or through messages (`from_members.rs`).

mod from_members;
mod gpu;
mod history;
mod split;

use std::cell::UnsafeCell;
use std::collections::HashMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, fence};
use std::sync::{Arc, OnceLock};

use crate::backend::gpu::TeamSlot;
use crate::base::{Checked, Misuse, Result};
use crate::memory::{Place, SegmentId};
use crate::node::{Mailbox, SlotData};
use crate::runtime::Job;
pub(crate) use gpu::CallOrigin;
use history::CollectiveHistory;

/// Up to this many members of a one-node team each wait for each other. More go through a leader.
const MOST_FLAT: usize = 8;

/// What each member keeps in its scratch memory for the others of its node.
#[repr(C)]
pub(crate) struct SyncArea {
    pub(crate) mailbox: Mailbox<UnsafeCell<SlotData>>,
    dropped: AtomicBool,
    gpu_slot: TeamSlot,
}

impl SyncArea {
    /// Whether the member has dropped the team. It acquires the member's last mailbox slot.
    pub(crate) fn is_dropped(&self) -> bool {
        self.dropped.load(Acquire)
    }
}

/// A member on this node.
pub(crate) struct LocalMember {
    pub(crate) rank: usize,
    pub(crate) place: Place,
    sync_area: *const SyncArea,
}

impl LocalMember {
    /// The same member, with a later one of its sync areas.
    fn skip(&self, areas: usize) -> Self {
        let place = self.place.skip(areas * size_of::<SyncArea>());
        Self { rank: self.rank, place, sync_area: self.sync_area.wrapping_add(areas) }
    }

    #[inline(always)]
    pub(crate) fn sync_area(&self) -> &SyncArea {
        // SAFETY: the team keeps the scratch memory mapped, and the owner keeps its sync area until
        // this PE has dropped the team. A sync area's fields are shared by design.
        unsafe { &*self.sync_area }
    }
}

/// How a team lies across several nodes.
#[derive(Clone)]
pub(crate) struct NodeLayout {
    /// Each node's first member.
    pub(crate) leaders: Box<[usize]>,
    /// Each member's node, as an index into `leaders`.
    pub(crate) node_of: Box<[u32]>,
    /// How many sync areas would fit below each member's, or else the largest number.
    ports: Box<[u16]>,
}

/// A broadcast through the mailboxes of a flat team.
#[derive(Default)]
pub(crate) struct SmallBroadcast {
    /// The number and the tag of its barrier.
    pub(crate) count: AtomicU64,
    pub(crate) tag: AtomicU64,
    /// Whether the barrier before had the same tag.
    pub(crate) is_repeat: AtomicBool,
}

/// What a team's collectives keep from call to call. Only the thread that has set `busy` uses the other fields.
#[derive(Default)]
pub(crate) struct CollectiveState {
    /// Whether a thread is inside a collective.
    pub(crate) busy: AtomicBool,
    /// The collectives so far in which the members meet, which is the same on all.
    pub(crate) calls: AtomicU64,
    /// This node's barriers so far.
    pub(crate) barrier_count: AtomicU64,
    /// How many of the last barriers this PE has left without having heard from all members. All are equal broadcasts.
    pub(crate) unsettled: AtomicU64,
    pub(crate) last_broadcast: SmallBroadcast,
    /// Whether the kernel has refused a member on this node to read another's private memory.
    pub(crate) kernel_refuses: AtomicBool,
    /// What broadcasts have cost since the members last waited for each other in one.
    pub(crate) broadcast_cost: AtomicUsize,
    /// A digest of all broadcasts between nodes.
    pub(crate) broadcasts: AtomicU64,
    pub(crate) history: UnsafeCell<CollectiveHistory>,
}

/// This PE's membership of a team.
pub struct TeamState {
    job: Arc<Job>,
    /// Equal on all members, and unique among the teams of any of them.
    pub(crate) id: u64,
    /// Whether it is the node's team, or was split from that.
    pub(crate) is_from_node: bool,
    /// The world PE of each member, unless they are all PEs in order.
    pes: Option<Arc<[u32]>>,
    /// The members' numbers, sorted by their world PEs, if `pes` has those.
    by_world_pe: Box<[u32]>,
    rank: usize,
    size: usize,
    /// The members on this node, in order.
    pub(crate) local_members: Box<[LocalMember]>,
    /// This PE's index among them.
    pub(crate) local_rank: usize,
    pub(crate) nodes: Option<NodeLayout>,
    pub(crate) flat: bool,
    pub(crate) collectives: CollectiveState,
    pub(crate) origin: CallOrigin,
    /// For the collectives of streams and of kernels, from their first use.
    for_proxy: [OnceLock<Box<Self>>; 2],
}

// SAFETY: the pointers lead to sync areas, which other processes share too.
unsafe impl Send for TeamState {}
// SAFETY: as for `Send`.
unsafe impl Sync for TeamState {}

impl TeamState {
    /// The world's and the node's teams. They are the first users of the scratch memory, so their
    /// sync areas, and the slots of `from_members`, lie at the same offsets on all PEs.
    pub(crate) fn predefined(job: &Arc<Job>) -> Result<[Arc<Self>; 2]> {
        let placement = job.placement();
        assert_eq!(job.scratch.temporary(from_members::slots_size(placement.n_pes()))?.keep(), 0);
        let team = |id, pes: &mut dyn Iterator<Item = usize>| {
            let sync_area = Self::new_sync_area(job)?;
            Ok(Self::assemble(job, id, id == 1, &pes.map(|pe| (pe, sync_area)).collect::<Vec<_>>()))
        };
        let world = team(0, &mut (0..placement.n_pes()))?;
        let node = team(1, &mut placement.local_pes().iter().copied())?;
        // No PE may look at a sync area that its owner has yet to clear.
        job.bootstrap_barrier();
        world.register_for_gpus();
        node.register_for_gpus();
        Ok([world, node])
    }

    fn new_sync_area(job: &Job) -> Result<usize> {
        let sync_area =
            job.scratch.take_shared(job, gpu::sync_areas_len(job), align_of::<SyncArea>())?;
        job.node.gpu_teams.reserve(Self::gpu_slot_in(job, sync_area), job.node.own_gpu_peers());
        Ok(sync_area)
    }

    fn gpu_slot_in(job: &Job, sync_area: usize) -> &TeamSlot {
        // SAFETY: the offset is that of a sync area, which began as zeroes and is not yet freed.
        unsafe { &(*job.scratch.region.own().0.add(sync_area).cast::<SyncArea>()).gpu_slot }
    }

    fn free_sync_area(job: &Job, sync_area: usize) {
        job.node.gpu_teams.release(Self::gpu_slot_in(job, sync_area), job.node.own_gpu_peers());
        job.scratch.free(sync_area..sync_area + gpu::sync_areas_len(job));
    }

    /// An id for a team whose first member this PE is.
    fn new_id(job: &Job) -> u64 {
        let serial = job.teams_made.fetch_add(1, Relaxed) + 2;
        (job.placement().my_pe() as u64) << 40 | serial
    }

    /// From each member's world PE and the offset of its sync area, in order.
    fn assemble(
        job: &Arc<Job>,
        id: u64,
        is_from_node: bool,
        members: &[(usize, usize)],
    ) -> Arc<Self> {
        let placement = job.placement();
        let local_member = |(rank, &(pe, offset))| {
            let sync_area = job.scratch.region.at(offset).direct(pe, size_of::<SyncArea>())?;
            let place = Place { pe, segment: SegmentId::Scratch, offset };
            Some(LocalMember { rank, place, sync_area: sync_area.as_ptr().cast() })
        };
        let local_members: Box<[_]> = members.iter().enumerate().filter_map(local_member).collect();
        let local_rank =
            local_members.iter().position(|member| member.place.pe == placement.my_pe());
        let local_rank = local_rank.expect("this PE is a member");
        let nodes = (local_members.len() < members.len()).then(|| {
            let (mut leaders, mut indices) = (Vec::new(), HashMap::new());
            let node_of = members.iter().enumerate().map(|(rank, &(pe, _))| {
                *indices.entry(placement.node_of(pe)).or_insert_with(|| {
                    leaders.push(rank);
                    leaders.len() as u32 - 1
                })
            });
            let port = |&(_, offset): &(_, usize)| (offset / size_of::<SyncArea>()).try_into();
            let ports = members.iter().map(|member| port(member).unwrap_or(u16::MAX)).collect();
            NodeLayout { node_of: node_of.collect(), leaders: leaders.into(), ports }
        });
        let pes = members.iter().map(|&(pe, _)| pe);
        let pes: Option<Arc<[u32]>> =
            pes.clone().ne(0..placement.n_pes()).then(|| pes.map(|pe| pe as u32).collect());
        let mut by_world_pe: Box<[_]> =
            (0..pes.as_ref().map_or(0, |pes| pes.len() as u32)).collect();
        by_world_pe.sort_unstable_by_key(|&member| members[member as usize].0);
        let team = Arc::new(Self {
            job: job.clone(),
            id,
            is_from_node,
            pes,
            by_world_pe,
            rank: local_members[local_rank].rank,
            size: members.len(),
            flat: nodes.is_none() && members.len() <= MOST_FLAT,
            local_members,
            local_rank,
            nodes,
            collectives: CollectiveState::default(),
            origin: CallOrigin::Host,
            for_proxy: Default::default(),
        });
        // The predefined teams' members have yet to meet.
        if id > 1 {
            team.register_for_gpus();
        }
        team
    }

    /// Whether `other` has the same PEs of the same job, in any order.
    pub fn has_same_members(&self, other: &Self) -> bool {
        let is_alike = || {
            Arc::ptr_eq(&self.job, &other.job)
                && self.size == other.size
                && self.world_pes().all(|pe| other.member(pe).is_some())
        };
        std::ptr::eq(self, other) || is_alike()
    }

    /// Whether all its members share memory.
    #[inline]
    pub fn is_on_one_node(&self) -> bool {
        self.nodes.is_none()
    }

    /// The job.
    #[inline]
    pub fn job(&self) -> &Arc<Job> {
        &self.job
    }

    /// This PE's number in the team.
    #[inline]
    pub fn my_pe(&self) -> usize {
        self.rank
    }

    /// The members.
    #[inline]
    pub fn n_pes(&self) -> usize {
        self.size
    }

    pub(crate) fn pes(&self) -> Option<&Arc<[u32]>> {
        self.pes.as_ref()
    }

    /// The world PE of member `pe`, which must exist.
    #[inline]
    pub fn world_pe(&self, pe: usize) -> usize {
        self.pes.as_ref().map_or(pe, |pes| pes[pe] as usize)
    }

    /// The world PE of each member, in order.
    pub fn world_pes(&self) -> impl Iterator<Item = usize> {
        (0..self.size).map(|pe| self.world_pe(pe))
    }

    /// The number in this team of world PE `world_pe`, if that is a member.
    pub fn member(&self, world_pe: usize) -> Option<usize> {
        match &self.pes {
            None => (world_pe < self.size).then_some(world_pe),
            Some(pes) => {
                let in_world = |&member: &u32| pes[member as usize] as usize;
                let found = self.by_world_pe.binary_search_by_key(&world_pe, in_world).ok()?;
                Some(self.by_world_pe[found] as usize)
            }
        }
    }

    /// The number in `other` of this team's member `pe`, if it is in both.
    pub fn translate(&self, pe: usize, other: &Self) -> Option<usize> {
        (pe < self.size && Arc::ptr_eq(&self.job, &other.job))
            .then(|| other.member(self.world_pe(pe)))?
    }

    /// [`Self::world_pe`], if there is such a member. The message reads "`call` `towards` PE 7".
    #[inline]
    pub fn check_pe(&self, call: &str, towards: &str, pe: usize) -> Checked<usize> {
        if pe >= self.size {
            return Err(Misuse::no_such_pe((call, towards), pe, self.id == 0, self.size));
        }
        Ok(self.world_pe(pe))
    }

    /// Compares the tags of the last barriers that this PE has left early, as far as the others have come.
    fn check_last_barriers(&self) {
        // Of two members that do so, the later one sees the other's arrival.
        fence(SeqCst);
        let SmallBroadcast { count, tag, .. } = &self.collectives.last_broadcast;
        let (count, tag) = (count.load(Relaxed), tag.load(Relaxed));
        let differs = |member: &&LocalMember| {
            let tag_at = |back| member.sync_area().mailbox.tag_at(count - back);
            (0..self.collectives.unsettled.load(Relaxed)).filter_map(tag_at).any(|it| it != tag)
        };
        if let Some(member) = self.local_members.iter().find(differs) {
            let pe = member.place.pe;
            self.job.fail(format_args!(
                "collectives do not match: the last broadcast in {self} was another call on PE {pe}"
            ));
        }
    }
}

impl Drop for TeamState {
    fn drop(&mut self) {
        if self.origin != CallOrigin::Host {
            return;
        }
        if *self.collectives.unsettled.get_mut() > 0 && !self.job.node.is_forked() {
            self.check_last_barriers();
        }
        self.job.node.gpu_teams.release(self.gpu_slot(), self.job.node.own_gpu_peers());
        let (own, len) = (&self.local_members[self.local_rank], gpu::sync_areas_len(&self.job));
        // Pairs with the acquire in `SyncArea::is_dropped`.
        (0..len / size_of::<SyncArea>())
            .for_each(|area| own.skip(area).sync_area().dropped.store(true, Release));
        let sync_area = |Place { pe, offset, .. }| (pe, offset..offset + len);
        let areas = self.local_members.iter().map(|member| sync_area(member.place));
        self.job.scratch.leave(&self.job, areas);
    }
}
