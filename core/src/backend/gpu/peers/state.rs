//! Tells kernels of the job.
//!
//! Every module that uses the device library has a [`JobState`] in constant memory. This file keeps
//! the list of those, and rewrites them all whenever the job gets another GPU heap.

use std::sync::Mutex;

use super::Peers;
use super::atomics::HEAPS;
use crate::backend::gpu::device::layout::{HeapRecord, InboxArgs, JobState, MAX_LOCAL_PES, padded};
use crate::base::{Result, lock};
use crate::memory::{Action, DeviceAccess, Segment};

#[derive(Default)]
pub(super) struct Published {
    /// Where each module that was compiled at run time keeps its state.
    modules: Vec<usize>,
    pub(super) heaps: [Option<HeapRecord>; 2],
    /// The GPU's addresses of the proxy's queue, the inbox and its lock.
    proxy: [usize; 3],
}

/// Gives the GPU's address of one translation unit's state, or null.
pub type FindState = extern "C" fn() -> *mut u8;

/// The translation units that were compiled ahead of time. They come and go outside any job.
static UNITS: Mutex<Vec<FindState>> = Mutex::new(Vec::new());

/// Notes a translation unit whose kernels use the device library. It cannot be told of a job yet,
/// since its constructor may run before the GPU runtime knows of it.
pub fn add_kernels(find: FindState) {
    lock(&UNITS).push(find);
}

/// Forgets a translation unit that is being unloaded.
pub fn remove_kernels(find: FindState) {
    lock(&UNITS).retain(|&other| !std::ptr::fn_addr_eq(other, find));
}

impl Peers {
    /// Whether the program has kernels that were compiled ahead of time with the device library.
    pub(crate) fn has_linked_kernels(&self) -> bool {
        !lock(&UNITS).is_empty()
    }

    /// Whether the GPU has the host's own addresses for pinned memory. HIP does not promise that.
    pub(crate) fn shares_addresses(&self) -> bool {
        self.blocks.on_gpu(0) == self.blocks.on_host(0)
    }

    /// Copies `value`, which has no padding, to its place in device memory.
    pub(super) fn write<T: ?Sized>(&self, to: *mut u8, value: &T) -> Result<()> {
        let from = std::ptr::from_ref(value).cast_mut().cast();
        // SAFETY: each caller passes the place of such a value, and a put only reads `from`.
        unsafe { self.gpu.copy(Action::Put, to, from, size_of_val(value)) }
    }

    /// Tells the module whose state lies `at` that address, now and whenever the state changes.
    pub(in crate::backend::gpu) fn add_module(&self, at: *mut u8) -> Result<()> {
        let mut published = lock(&self.published);
        if !published.modules.contains(&at.addr()) {
            self.write(at, &self.state(&published))?;
            published.modules.push(at.expose_provenance());
        }
        Ok(())
    }

    /// Has [`Self::publish`] tell kernels of the proxy's `queue`, and of the inbox.
    pub(in crate::backend::gpu) fn set_proxy(&self, queue: *mut u8) -> Result<()> {
        let InboxArgs { inbox, lock: inbox_lock } = self.gpu.open_inbox()?;
        lock(&self.published).proxy = [queue, inbox, inbox_lock].map(|at| at.expose_provenance());
        Ok(())
    }

    /// Tells every module and translation unit of the job, and of its `new_heap` if there is one.
    pub(crate) fn publish(&self, new_heap: Option<&Segment>) -> Result<()> {
        let (mut published, units) = (lock(&self.published), lock(&UNITS));
        if let Some(Segment { id, size, bases, .. }) = new_heap {
            let heap = HEAPS.iter().position(|heap| heap == id).expect("it is a GPU heap");
            let own = bases[self.node.me];
            published.heaps[heap] = Some(HeapRecord {
                base: self.gpu.find_pinned(own).unwrap_or(own).addr(),
                size: *size,
                needs_claim: self.needs_claim(heap),
                shifts: padded(bases.iter().map(|base| base.addr().wrapping_sub(own.addr()))),
                domains: padded(self.node.domains[heap].iter().copied()),
            });
        }
        if !units.is_empty() {
            // A unit's state is found on the calling thread's current device.
            self.gpu.device.driver.select()?;
        }
        let state = self.state(&published);
        let modules = published.modules.iter().map(|&at| std::ptr::with_exposed_provenance_mut(at));
        let places = modules.chain(units.iter().map(|find| find())).chain([self.state_on_gpu().0]);
        places.filter(|at| !at.is_null()).try_for_each(|at| self.write(at, &state))
    }

    fn state(&self, published: &Published) -> JobState {
        let all = &self.node.world_pes;
        let pes = if all.len() <= MAX_LOCAL_PES { &all[..] } else { &[] };
        let (shifts, domains) = (padded([]), padded([]));
        let absent = HeapRecord { base: 0, size: 0, needs_claim: 0, shifts, domains };
        let [proxy, inbox, inbox_lock] = published.proxy.map(std::ptr::with_exposed_provenance_mut);
        JobState {
            proxy,
            inbox,
            inbox_lock,
            my_pe: all[self.node.me] as u32,
            n_pes: self.node.n_pes as u32,
            first_pe: all[0] as u32,
            consecutive: pes.iter().zip(all[0]..).take_while(|&(&pe, next)| pe == next).count()
                as u32,
            local_pes: pes.len() as u32,
            domain_count: self.node.gpus.len() as u32 + 1,
            table: self.table.base(),
            blocks: self.on_gpu(self.block(0)),
            own_block: self.on_gpu(self.block(self.node.me)),
            world_pes: padded(pes.iter().map(|&pe| pe as u32)),
            heaps: published.heaps.map(|heap| heap.unwrap_or(absent)),
        }
    }
}
