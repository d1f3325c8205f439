//! Blocks of a team, whose size and place differ from PE to PE. They lie in the arena.

use std::sync::Arc;

use super::AllocRequest;
use super::symmetric::unequal_requests;
use crate::base::{AllGatherExt, Checked, HeapKind, Result, digest, error};
use crate::collective::{self, CollectiveKind, Task};
use crate::memory::{Place, Region, SegmentId};
use crate::team::TeamState;

/// One block on each PE of a team. It keeps that memory mapped.
pub struct UnevenBlock {
    team: Arc<TeamState>,
    region: Box<Region>,
    identity: u64,
    freed: bool,
}

impl UnevenBlock {
    /// The blocks, by world PE. PEs outside the team have an empty one.
    #[inline]
    pub fn region(&self) -> &Region {
        &self.region
    }

    /// The PEs that share it.
    pub fn team(&self) -> &Arc<TeamState> {
        &self.team
    }

    /// A number that is equal on all members, and differs between the live blocks of those PEs.
    pub fn identity(&self) -> u64 {
        self.identity
    }

    /// Collective over its team, and a barrier. Frees it for the very next allocation.
    #[track_caller]
    pub fn free(mut self, call: &'static str) -> Checked<()> {
        let job = self.team.job();
        let task = Task::begin(&self.team, call, CollectiveKind::Free.with(self.identity()))?;
        job.complete_all();
        collective::barrier(&task);
        let me = job.placement().my_pe();
        job.node
            .lock_accumulates(Place { pe: me, segment: self.region.id(), offset: 0 }, 0)
            .unlist(self.region.extent(me));
        job.arena.free(self.region.extent(me));
        self.freed = true;
        Ok(())
    }

    /// Collective. A block of host memory on each member, as long as that member asks, filled with
    /// `contents` or with zeroes. Peers may use it on return.
    #[track_caller]
    pub fn allocate(
        team: &Arc<TeamState>,
        call: &'static str,
        request: AllocRequest,
        contents: Option<&[u8]>,
    ) -> Checked<Result<Self>> {
        let task = Task::begin(team, call, CollectiveKind::AllocateUneven.with(0))?;
        let (job, len) = (team.job(), request.bytes());
        let own = match request.kind {
            None | Some(HeapKind::Host) => job.arena.take_shared(job, len, request.align),
            Some(kind) => Err(error!(
                Invalid,
                "{call} asks for the {kind} heap, but blocks of a team or of unequal size lie in host memory"
            )),
        };
        if let (Ok(start), Some(bytes)) = (&own, contents) {
            // SAFETY: the length is at most that of `contents`.
            unsafe { job.arena.region.at(*start).write(bytes.as_ptr(), bytes.len().min(len)) };
        }
        if let (Ok(start), Some(call)) = (&own, task.watched()) {
            let me = Some(job.placement().my_pe());
            call.new_block(me, SegmentId::Arena, *start..start + len, request.element.typed_size());
        }
        let start = own.clone().unwrap_or(usize::MAX);
        let all = task.gather([start, len, digest(request.element) as usize]);
        if all.iter().any(|[start, _, element]| *start == usize::MAX || *element != all[0][2]) {
            own.iter().for_each(|&start| job.arena.free(start..start + len));
            return Ok(task
                .agree(own)
                .and_then(|_| Err(unequal_requests(&task, request.element.name))));
        }

        let mut extents: Box<[_]> = vec![0..0; job.placement().n_pes()].into();
        for (pe, [start, len, _]) in team.world_pes().zip(all) {
            extents[pe] = start..start + len;
        }
        let identity = !(extents[team.world_pes().min().unwrap_or_default()].start as u64);
        let mut region =
            Region::new(&job.node.placement, job.arena.region.segment.clone(), Some(extents));
        region.element = request.element.typed_size();
        Ok(Ok(Self { team: team.clone(), region: Box::new(region), identity, freed: false }))
    }
}

impl Drop for UnevenBlock {
    fn drop(&mut self) {
        if !self.freed {
            let job = self.team.job();
            job.arena.leave(job, self.team.world_pes().map(|pe| (pe, self.region.extent(pe))));
        }
    }
}
