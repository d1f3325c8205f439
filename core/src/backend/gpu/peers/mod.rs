//! What the GPUs of one node share, beyond the heaps. It is made when the job first needs a GPU.
//!
//! Each PE has a control block in pinned memory that all of them map, and a table in its own device
//! memory. [`atomics`] keeps each word in one atomicity domain, [`teams`] gives each team its
//! barrier words, [`barrier`] is the barrier on streams, and [`reduce`] shares out reductions.
//! [`state`] tells kernels of all this. The [`watchdog`] reports what goes wrong on the GPU.

mod atomics;
mod barrier;
mod mistakes;
mod reduce;
mod state;
mod teams;
mod watchdog;

use std::ffi::CString;
use std::mem::offset_of;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::{Arc, Mutex, Once};

pub(super) use atomics::HEAPS;
pub(crate) use reduce::{Extent, ReducePlan};
pub use state::{FindState, add_kernels, remove_kernels};
pub(crate) use teams::{GpuTeam, TeamSlot, TeamTable};

use super::device::PinnedMemory;
use super::device::layout::{ControlBlock, DeviceTable, MAX_DOMAINS, MAX_TEAMS};
use super::host::{DeviceMemory, LocalGpu};
use crate::base::Result;
use crate::memory::{Action, DeviceAccess, SharedFile, WORD_GROUPS};

/// The PEs of this node and their GPUs. A PE's local rank is its index here.
pub(crate) struct NodeTopology {
    n_pes: usize,
    world_pes: Box<[usize]>,
    me: usize,
    /// The bus id of each GPU that the PEs use.
    gpus: Vec<CString>,
    /// Each PE's GPU, as an index into those.
    gpu_of: Box<[usize]>,
    /// The domain of this PE's GPU on each PE's part of the device heap, and of the pinned heap.
    domains: [Box<[u8]>; 2],
}

impl NodeTopology {
    /// From the world number and the bus id of each local PE. This PE is the one at `me`.
    pub(crate) fn new(gpu: &LocalGpu, n_pes: usize, me: usize, pes: Vec<(usize, CString)>) -> Self {
        let mut gpus = Vec::from_iter(pes.iter().map(|(_, id)| id.clone()));
        gpus.sort();
        gpus.dedup();
        let gpu_of: Box<[_]> =
            pes.iter().map(|(_, id)| gpus.partition_point(|other| other < id)).collect();
        assert!(gpus.len() < MAX_DOMAINS, "a node has at most {} GPUs", MAX_DOMAINS - 1);
        let domain = |is_native: bool| if is_native { 0 } else { gpu_of[me] as u8 + 1 };
        let ask = |id: &CString| domain(*id == pes[me].1 || gpu.device.driver.has_atomics_on(id));
        let on_gpus = Vec::from_iter(gpus.iter().map(ask));
        let on_host = vec![domain(gpu.device.can.host_atomics); pes.len()];
        let domains = [gpu_of.iter().map(|&gpu| on_gpus[gpu]).collect(), on_host.into()];
        let world_pes = pes.iter().map(|&(pe, _)| pe).collect();
        Self { n_pes, world_pes, me, gpus, gpu_of, domains }
    }

    /// Whether this PE's GPU lacks native atomics on some part of the device, and the pinned, heap.
    pub(crate) fn lacks_atomics(&self) -> [bool; 2] {
        self.domains.each_ref().map(|domains| domains.iter().any(|&domain| domain != 0))
    }

    /// The file for the node's control blocks.
    pub(crate) fn control_file(&self) -> Result<SharedFile> {
        SharedFile::create("symheap-control", self.world_pes.len() * size_of::<ControlBlock>())
    }

    /// On the first PE, device memory for the node's barrier words, if all PEs share a GPU that can
    /// wait on those. A barrier then takes two thirds of the time that it takes in pinned memory.
    pub(crate) fn barrier_words(&self, gpu: &Arc<LocalGpu>) -> Option<DeviceMemory> {
        let (pes, len) =
            (self.world_pes.len(), self.world_pes.len() * MAX_TEAMS * size_of::<u64>());
        let suits = self.me == 0 && pes > 1 && self.gpus.len() == 1 && gpu.device.can.mem_ops;
        suits.then(|| zeroed(gpu, len).ok())?
    }
}

fn zeroed(gpu: &Arc<LocalGpu>, len: usize) -> Result<DeviceMemory> {
    let memory = gpu.reserve(len)?;
    // SAFETY: it has that many bytes.
    unsafe { gpu.zero(memory.base(), len) }.map(|()| memory)
}

/// This PE's view of the node's GPUs.
pub(crate) struct Peers {
    pub(crate) gpu: Arc<LocalGpu>,
    node: NodeTopology,
    /// [`NodeTopology::lacks_atomics`], on any PE of the node.
    lacks_atomics: [bool; 2],
    blocks: PinnedMemory,
    barrier_words: Option<DeviceMemory>,
    /// The [`DeviceTable`], and the teams' lists.
    table: DeviceMemory,
    teams: Arc<TeamTable>,
    published: Mutex<state::Published>,
    gates_closed: Box<[Once]>,
    watchdog: watchdog::Watchdog,
}

impl Peers {
    pub(crate) fn new(
        gpu: &Arc<LocalGpu>,
        (node, lacks_atomics): (NodeTopology, [bool; 2]),
        control: SharedFile,
        barrier_words: Option<DeviceMemory>,
        teams: Arc<TeamTable>,
    ) -> Result<Self> {
        let sharers = node.gpu_of.iter().filter(|&&other| other == node.gpu_of[node.me]).count();
        gpu.device.is_shared.store(sharers > 1, Relaxed);
        gpu.device.has_peer_gpus.store(node.gpus.len() > 1, Relaxed);
        // A job that uses pinned memory from the host alone needs no compiler. Any other meets this
        // error again.
        _ = gpu.load_kernels();
        let control = Arc::new(control.map(rustix::param::page_size())?);
        let lists_len = node.teams_with_lists() * node.list_len();
        let (published, watchdog) = Default::default();
        Ok(Self {
            gpu: gpu.clone(),
            node,
            lacks_atomics,
            blocks: PinnedMemory::new(&gpu.device, control)?,
            barrier_words,
            table: zeroed(gpu, size_of::<DeviceTable>() + lists_len)?,
            teams,
            published,
            gates_closed: (0..WORD_GROUPS).map(|_| Once::new()).collect(),
            watchdog,
        })
    }

    /// Whether the job has other nodes.
    pub(super) fn spans_nodes(&self) -> bool {
        self.node.world_pes.len() < self.node.n_pes
    }

    fn block(&self, local_rank: usize) -> &ControlBlock {
        assert!(local_rank < self.node.world_pes.len());
        // SAFETY: the file has a block for each PE. It began as zeroes, and holds only atomics.
        unsafe { &*self.blocks.on_host(0).cast::<ControlBlock>().add(local_rank) }
    }

    /// The GPU's address for a part of some control block.
    fn on_gpu<T>(&self, part: &T) -> *mut u8 {
        self.blocks.on_gpu(std::ptr::from_ref(part).addr() - self.blocks.on_host(0).addr())
    }

    /// The slots that kernels have taken in the proxy's queue so far.
    pub(super) fn tickets(&self) -> Result<u64> {
        let (at, mut tickets) =
            (self.table.base().wrapping_add(offset_of!(DeviceTable, tickets)), 0_u64);
        // SAFETY: both sides have a word.
        unsafe { self.gpu.copy(Action::Get, at, (&raw mut tickets).cast(), 8) }.map(|()| tickets)
    }

    /// The word `ARGUMENTS` of proxy.hpp, for the team in `slot`.
    pub(super) fn collective_arguments(&self, slot: usize) -> Option<u64> {
        Some(self.block(self.node.me).kernel_barriers.get(slot)?[2].load(Relaxed))
    }

    /// Tells the kernel that waits in a collective of the team in `slot` that it is complete.
    pub(crate) fn end_collective(&self, slot: usize, exchanged: [u64; 2]) {
        // These are `EXCHANGED` and `IS_DONE` of proxy.hpp.
        let [_, _, _, first, second, _, _, is_done] =
            &self.block(self.node.me).kernel_barriers[slot];
        first.store(exchanged[0], Relaxed);
        second.store(exchanged[1], Relaxed);
        // Pairs with the acquire in `submit_collective`.
        is_done.store(1, Release);
    }

    /// The address and the length of a copy of the kernels' state, in device memory.
    pub(super) fn state_on_gpu(&self) -> (*mut u8, usize) {
        let len = size_of::<super::device::layout::JobState>();
        (self.table.base().wrapping_add(offset_of!(DeviceTable, state)), len)
    }
}
