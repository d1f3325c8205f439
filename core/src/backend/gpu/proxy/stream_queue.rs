//! Work that the host does at a point in a stream, while the stream waits.
//!
//! Each piece of work has a word in pinned memory. The stream writes [`REQUESTED`] to it, rings the
//! doorbell of the word's group, waits for [`DONE`], and writes [`IDLE`] again. Those are the same values each
//! time, so a graph can replay them. A graph keeps its work until it is destroyed. Other work runs once.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::sync::{Arc, Mutex};

use crate::backend::gpu::Peers;
use crate::backend::gpu::api::MemOp;
use crate::backend::gpu::device::{PinnedMemory, StreamRef};
use crate::base::scalar::Cmp;
use crate::base::{Result, error, lock};

const IDLE: u32 = 0;
const REQUESTED: u32 = 1;
const RUNNING: u32 = 2;
const DONE: u32 = 3;

const GROUP: usize = 256;
const GROUPS: usize = 1024;

#[repr(C)]
struct StreamWords {
    doorbells: [AtomicU32; GROUPS],
    states: [AtomicU32; GROUPS * GROUP],
}

pub(crate) struct StreamQueue<Work> {
    memory: PinnedMemory,
    entries: Mutex<Entries<Work>>,
    /// The groups that have ever had work.
    groups: AtomicUsize,
    /// The entries whose graphs are gone.
    released: Arc<Mutex<Vec<usize>>>,
}

struct Entries<Work> {
    /// With whether a graph keeps it.
    work: Vec<Option<(Work, bool)>>,
    free: Vec<usize>,
    /// Those that have run once and for all, but whose streams may not have seen that.
    done: VecDeque<usize>,
}

/// What a graph keeps for an entry.
struct CapturedEntry(usize, Arc<Mutex<Vec<usize>>>);

impl Drop for CapturedEntry {
    fn drop(&mut self) {
        lock(&self.1).push(self.0);
    }
}

impl<Work: Clone> StreamQueue<Work> {
    pub(crate) fn new(peers: &Peers) -> Result<Self> {
        let len = size_of::<StreamWords>().next_multiple_of(rustix::param::page_size());
        let memory = PinnedMemory::create(&peers.gpu.device, "symheap-streams", len)?;
        let entries = Entries { work: Vec::new(), free: Vec::new(), done: VecDeque::new() }.into();
        Ok(Self { memory, entries, groups: 0.into(), released: Arc::default() })
    }

    fn words(&self) -> &StreamWords {
        // SAFETY: the memory began as zeroes, and holds only atomics.
        unsafe { &*self.memory.on_host(0).cast() }
    }

    /// Holds `stream`, when it gets this far, until the proxy has done `work`.
    pub(crate) fn enqueue(&self, stream: StreamRef, work: Work) -> Result<()> {
        let is_captured = stream.capture_id()?.is_some();
        let index = self.insert(work, is_captured)?;
        let on_gpu = |word: &AtomicU32| {
            self.memory.on_gpu(word.as_ptr().addr() - self.memory.on_host(0).addr())
        };
        let (state, doorbell) =
            (on_gpu(&self.words().states[index]), on_gpu(&self.words().doorbells[index / GROUP]));
        // SAFETY: the stream is live, and the words are pinned as long as the job has streams.
        unsafe {
            if is_captured {
                let entry = CapturedEntry(index, self.released.clone());
                stream.device.driver.keep_with_capture(stream.raw, Box::new(entry))?;
            }
            stream.mem_ops(&[
                MemOp::write(state, 4, REQUESTED.into()),
                MemOp::write(doorbell, 4, 1),
                MemOp::wait(state, 4, Cmp::Eq, DONE.into()),
                MemOp::write(state, 4, IDLE.into()),
            ])
        }
    }

    fn insert(&self, new: Work, is_captured: bool) -> Result<usize> {
        let Entries { work, free, done } = &mut *lock(&self.entries);
        let is_idle = |&mut index: &mut usize| self.words().states[index].load(Relaxed) == IDLE;
        free.extend(std::iter::from_fn(|| done.pop_front_if(is_idle)));
        for index in std::mem::take(&mut *lock(&self.released)) {
            work[index] = None;
            free.push(index);
        }
        let index = free.pop().unwrap_or(work.len());
        if index == GROUPS * GROUP {
            return Err(error!(
                Invalid,
                "streams and graphs already hold {index} operations on other nodes"
            ));
        }
        work.resize_with(work.len().max(index + 1), || None);
        work[index] = Some((new, is_captured));
        self.groups.store(work.len().div_ceil(GROUP), Relaxed);
        Ok(index)
    }

    /// Calls `visit` with the work that streams have come to, and with its number for [`Self::finish`].
    #[inline]
    pub(crate) fn poll(&self, mut visit: impl FnMut(usize, Work)) {
        let StreamWords { doorbells, states } = self.words();
        for (group, doorbell) in doorbells[..self.groups.load(Relaxed)].iter().enumerate() {
            // The swap comes before the loads below, so a ring that it clears is not missed.
            if doorbell.load(Relaxed) == 0 || doorbell.swap(0, SeqCst) == 0 {
                continue;
            }
            // Pairs with the system-wide fence that comes before a stream's write.
            for index in (group * GROUP..(group + 1) * GROUP)
                .filter(|&i| states[i].load(Acquire) == REQUESTED)
            {
                states[index].store(RUNNING, Relaxed);
                let (work, _) = lock(&self.entries).work[index]
                    .clone()
                    .expect("a stream asks only for its own work");
                visit(index, work);
            }
        }
    }

    /// Lets the stream go on.
    pub(crate) fn finish(&self, index: usize) {
        let Entries { work, done, .. } = &mut *lock(&self.entries);
        // Pairs with the stream's wait.
        self.words().states[index].store(DONE, Release);
        done.extend(work[index].take_if(|(_, is_captured)| !*is_captured).map(|_| index));
    }

    /// Drops all work, at the job's end.
    pub(crate) fn clear(&self) {
        lock(&self.entries).work.fill(None);
    }
}
