//! The symmetric heaps. Every PE keeps the same bookkeeping and changes it only inside collective
//! calls, so a block has the same offset on all.
//!
//! Dropping a block is not collective: it only retires the block on this PE. Each allocation
//! begins with the PEs telling each other what they have retired since the last, and frees what
//! all have by now.

use std::cell::UnsafeCell;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use super::empty::EmptyRequests;
use super::{AllocRequest, segment_of, segments};
use crate::base::{AllGatherExt, Checked, Error, HeapKind, Result, digest, error, lock, misuse};
use crate::collective::{self, CollectiveKind, ElementType, Task};
use crate::memory::{Addr, FreeList, GIVE_BACK, GRANULE, Region, take_range};
use crate::runtime::Job;
use crate::team::TeamState;

/// A block's heap, start and end.
type BlockKey = [usize; 3];

/// The state of a job's symmetric heaps. Its methods take the job's `world`.
pub struct Heaps {
    job: Arc<Job>,
    /// Used only inside collectives on the world, which let in one thread at a time.
    shared: UnsafeCell<Bookkeeping>,
    /// Blocks that this PE has dropped, and not yet told the others of.
    retired: Mutex<Vec<BlockKey>>,
    empty_requests: EmptyRequests,
}

#[derive(Default)]
struct Bookkeeping {
    free_lists: [Option<FreeList>; HeapKind::ALL.len()],
    /// How many PEs have retired each block that not all have.
    votes: HashMap<BlockKey, usize>,
}

impl Bookkeeping {
    #[inline]
    fn free_list(&mut self, kind: HeapKind, region: &Region) -> &mut FreeList {
        self.free_lists[kind as usize].get_or_insert_with(|| FreeList::new(region.segment.size))
    }
}

// SAFETY: see `Heaps::change`.
unsafe impl Sync for Heaps {}

/// A block at the same offset in every PE's heap. It keeps that memory mapped.
pub struct Block {
    heaps: Arc<Heaps>,
    region: Arc<Region>,
    kind: HeapKind,
    range: Range<usize>,
}

impl Block {
    /// Its first byte.
    #[inline]
    pub fn addr(&self) -> Addr<'_> {
        self.region.at(self.range.start)
    }

    /// The bytes that it takes up, which may be more than were asked for.
    pub fn capacity(&self) -> usize {
        self.range.len()
    }

    /// The heap that it lies in.
    pub fn kind(&self) -> HeapKind {
        self.kind
    }

    /// A number that is equal on all PEs, and differs between live blocks.
    pub fn identity(&self) -> u64 {
        (self.range.start + self.kind as usize) as u64
    }

    /// Whether `team` has exactly the PEs that share this block.
    pub fn is_shared_by(&self, team: &TeamState) -> bool {
        Arc::ptr_eq(&self.heaps.job, team.job()) && team.n_pes() == team.job().placement().n_pes()
    }

    /// Has the checker's reports name it after the call that is `task`.
    #[inline]
    fn name(&self, task: &Task, element: ElementType) {
        task.watched().inspect(|call| {
            call.new_block(None, self.region.id(), self.range.clone(), element.typed_size())
        });
    }

    fn key(&self) -> BlockKey {
        [self.kind as usize, self.range.start, self.range.end]
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if !self.range.is_empty() {
            lock(&self.heaps.retired).push(self.key());
        }
    }
}

impl Heaps {
    pub(crate) fn new(job: Arc<Job>) -> Self {
        let (shared, retired, empty_requests) = Default::default();
        Self { job, shared, retired, empty_requests }
    }

    /// `work` must not come here again.
    #[inline]
    fn change<T>(&self, task: &Task, work: impl FnOnce(&mut Bookkeeping) -> T) -> T {
        assert!(task.is_on_world() && std::ptr::eq(task.job, &*self.job), "heaps are the world's");
        // SAFETY: while `task` lives, no other thread is in a collective on the world.
        work(unsafe { &mut *self.shared.get() })
    }

    /// Collective. A block that all PEs must ask for alike, filled with `contents` or with zeroes.
    /// Peers may use it on return.
    #[track_caller]
    pub fn allocate(
        self: &Arc<Self>,
        world: &TeamState,
        call: &'static str,
        request: AllocRequest,
        contents: Option<&[u8]>,
    ) -> Checked<Result<Block>> {
        let task = Task::begin(world, call, CollectiveKind::Allocate.with(0))?;
        let job = &self.job;
        let kind = request.kind.or(job.chosen_heap()).unwrap_or_default();
        let dropped = std::mem::take(&mut *lock(&self.retired));
        let mut retired = match job.node.gpu_peers.get() {
            Some(_) => job.node.expect(job.node.gpu_streams.release(dropped)),
            None => dropped,
        };
        retired.sort_unstable();
        // No operation of this PE may still be on its way to a block that it calls retired.
        job.complete_all();
        let digests = [digest(AllocRequest { kind: Some(kind), ..request }), digest(&retired)];
        let [same_request, same_retired] = collective::all_equal(&task, digests);
        if !same_retired {
            retired = count_votes(&task, self, &retired);
        }
        retired.into_iter().for_each(|key| release(&task, self, key));
        if !same_request {
            let AllocRequest { element, count, align, .. } = request;
            let asked = format!("{count} of {element}, aligned to {align}, in the {kind} heap");
            return Ok(Err(unequal_requests(&task, &asked)));
        }

        Ok(self.new_block(&task, kind, request.bytes(), request.align).inspect(|block| {
            block.name(&task, request.element);
            let contents =
                contents.map(|contents| &contents[..contents.len().min(block.capacity())]);
            match contents {
                // SAFETY: `contents` has been cut to the block's size.
                Some(contents) => unsafe { block.addr().write(contents.as_ptr(), contents.len()) },
                None => job.node.expect(block.region.zero(block.range.clone())),
            }
            collective::barrier(&task);
        }))
    }

    /// Collective, and a barrier. A block of the largest size and alignment that any PE asks for.
    #[track_caller]
    pub fn allocate_largest(
        self: &Arc<Self>,
        world: &TeamState,
        call: &'static str,
        request: AllocRequest,
        zeroed: bool,
    ) -> Checked<Result<Block>> {
        let job = &self.job;
        let kind = request.kind.or(job.chosen_heap()).unwrap_or_default();
        let detail = kind as u64 * 2 + u64::from(zeroed);
        let task = Task::begin(world, call, CollectiveKind::AllocateLargest.with(detail))?;
        job.complete_all();
        Ok(self.keeping_count(world, |empty| {
            let [size, align, empty] =
                collective::max(&task, [request.bytes() as u64, request.align as u64, empty]);
            self.empty_requests.set_highest(empty);
            let block = self.new_block(&task, kind, size as usize, align as usize)?;
            block.name(&task, request.element);
            if zeroed {
                job.node.expect(block.region.zero(block.range.clone()));
                collective::barrier(&task);
            }
            Ok(block)
        }))
    }

    /// Stands in for [`Self::allocate_largest`] of no bytes, and meets no other PE. It refuses `call`
    /// if such calls have made the PEs pair up different allocations.
    pub fn allocate_nothing(&self, world: &TeamState, call: &'static str) -> Checked<()> {
        if self.empty_requests.add(world.collectives.calls.load(Relaxed)) {
            return misuse!(
                "{call} of 0 bytes, after another PE asked for 0 bytes where this one asked for \
                 more. Such a call skips the allocation, so the PEs have paired up different \
                 blocks: pass the same size on every PE, or at least 1"
            );
        }
        Ok(())
    }

    /// Runs a call of the heap that has begun, given this PE's count of [`EmptyRequests`], which it preserves.
    #[inline]
    fn keeping_count<T>(&self, world: &TeamState, work: impl FnOnce(u64) -> T) -> T {
        let (requests, calls) = (&self.empty_requests, world.collectives.calls.load(Relaxed));
        let result = work(requests.resume(calls - 1));
        requests.pause(calls);
        result
    }

    /// Collective, and a barrier. Frees `block` for the very next allocation.
    #[track_caller]
    pub fn free(&self, world: &TeamState, call: &'static str, mut block: Block) -> Checked<()> {
        let task = Task::begin(world, call, CollectiveKind::Free.with(block.identity()))?;
        self.job.complete_all();
        self.keeping_count(world, |_| collective::barrier(&task));
        release(&task, self, block.key());
        block.range = 0..0;
        Ok(())
    }

    /// Collective, and a barrier. Gives `block` the largest `size` that any PE asks for, and says so,
    /// unless it would have to move.
    #[track_caller]
    pub fn resize(
        &self,
        world: &TeamState,
        call: &'static str,
        block: &mut Block,
        size: usize,
    ) -> Checked<bool> {
        let job = &self.job;
        let task = Task::begin(world, call, CollectiveKind::Resize.with(block.identity()))?;
        job.complete_all();
        let [size] = self.keeping_count(world, |_| collective::max(&task, [size.max(1) as u64]));
        let len = (size as usize).checked_next_multiple_of(GRANULE);
        let Some(end) = len.and_then(|len| len.checked_add(block.range.start)) else {
            return Ok(false);
        };
        let (kind, more) = (block.kind as usize, block.range.end..end);
        if more.is_empty() {
            release(&task, self, [kind, end, block.range.end]);
        } else if !self
            .change(&task, |shared| shared.free_list(block.kind, &block.region).take_at(more))
        {
            return Ok(false);
        }
        block.range.end = end;
        block.name(&task, ElementType::BYTE);
        Ok(true)
    }

    fn new_block(
        self: &Arc<Self>,
        task: &Task,
        kind: HeapKind,
        size: usize,
        align: usize,
    ) -> Result<Block> {
        let job = &self.job;
        let region = match job.region(segment_of(kind)) {
            Some(region) => region,
            None => {
                let region = job.node.add(segments::gpu_segment(task, kind)?);
                job.debug(format_args!("made the {kind} heap, of {} bytes", region.segment.size));
                // Requests from other nodes must find the segment here.
                collective::barrier(task);
                region
            }
        };
        let range = self
            .change(task, |shared| take_range(shared.free_list(kind, region), region, size, align))
            .inspect_err(|error| job.debug(format_args!("allocation failed: {error}")))?;
        job.debug(format_args!("allocated bytes {range:?} of the {kind} heap"));
        Ok(Block { heaps: self.clone(), region: region.clone(), kind, range })
    }
}

/// Tallies what each PE has newly `retired`, and gives the blocks that now all have.
fn count_votes(task: &Task, heaps: &Heaps, retired: &[BlockKey]) -> Vec<BlockKey> {
    let lists = task.gather_varying(bytemuck::cast_slice(retired));
    let keys = lists.iter().flat_map(|list| bytemuck::pod_collect_to_vec(list));
    heaps.change(task, |Bookkeeping { votes, .. }| {
        keys.filter(|key: &BlockKey| {
            let count = votes.entry(*key).or_default();
            *count += 1;
            *count == lists.len() && votes.remove(key).is_some()
        })
        .collect()
    })
}

fn release(task: &Task, heaps: &Heaps, [kind, start, end]: BlockKey) {
    let kind = HeapKind::ALL[kind];
    if let Some(region) = heaps.job.region(segment_of(kind)) {
        heaps.change(task, |shared| shared.free_list(kind, region).give_back(start..end));
        if let Some(network) = heaps.job.network.as_ref().filter(|_| end - start >= GIVE_BACK) {
            network.deregister(region.id(), start..end);
        }
        region.vacate(start..end);
    }
}

/// The error for PEs whose requests differ; `asked` describes this PE's.
pub(super) fn unequal_requests(task: &Task, asked: &str) -> Error {
    let all = task.gather_varying(asked.as_bytes());
    let other = all.iter().position(|asked| *asked != all[0]).unwrap_or(0);
    let [first, second] = [0, other].map(|pe| String::from_utf8_lossy(&all[pe]));
    error!(
        Mismatch,
        "allocations do not match: PE 0 asked for {first}, but PE {other} for {second}"
    )
}
