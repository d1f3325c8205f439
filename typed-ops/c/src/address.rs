//! From a C pointer to the engine's addresses.
//!
//! The fast path is [`direct`]: a subtraction, and the engine's one check. Whatever fails it goes
//! to [`Runtime::remote`], which finds any segment and words the refusal.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use symheap_core::heap::HeapKind;
use symheap_core::memory::{Addr, Local, Region, SegmentId};

use crate::failure::fail;
use crate::pointer;
use crate::runtime::Runtime;

/// The segments in which a pointer names the same object on every PE.
const SYMMETRIC: [SegmentId; 4] =
    [SegmentId::Host, SegmentId::Statics, SegmentId::Pinned, SegmentId::Device];

/// The regions that [`direct`] tries: the heap in use, and the static data. Null outside a job.
static SHORTCUTS: [AtomicPtr<Region>; 2] = [const { AtomicPtr::new(ptr::null_mut()) }; 2];

/// Local buffers above this address are surely host memory: 0, or with a GPU the highest.
static HOST_ABOVE: AtomicUsize = AtomicUsize::new(0);

/// Points the fast path at the segments that `runtime` has now.
pub(crate) fn open_shortcuts(runtime: &Runtime) {
    let job = runtime.job();
    HOST_ABOVE.store(if job.has_gpu() { usize::MAX } else { 0 }, Relaxed);
    let pinned =
        job.region(SegmentId::Pinned).filter(|_| job.chosen_heap() != Some(HeapKind::Host));
    let regions = [pinned.or(job.region(SegmentId::Host)), job.region(SegmentId::Statics)];
    for (shortcut, region) in SHORTCUTS.iter().zip(regions) {
        // Pairs with the acquire in `direct`.
        shortcut.store(region.map_or(ptr::null(), Arc::as_ptr).cast_mut(), Release);
    }
}

pub(crate) fn close_shortcuts() {
    SHORTCUTS.iter().for_each(|shortcut| shortcut.store(ptr::null_mut(), Release));
}

/// The `len` bytes of world PE `pe` that the symmetric pointer `own` stands for, if the processor
/// can simply load and store them.
#[inline(always)]
pub(crate) fn direct<T>(own: *const T, len: usize, pe: usize) -> Option<*mut u8> {
    let through = |shortcut: &AtomicPtr<Region>| {
        // SAFETY: the job keeps the region alive until the shortcuts are closed.
        let region = unsafe { shortcut.load(Acquire).as_ref() }?;
        region.at(own.addr().wrapping_sub(region.own().0.addr())).direct(pe, len)
    };
    through(&SHORTCUTS[0]).or_else(|| through(&SHORTCUTS[1]))
}

/// Whether the fast path may use `local`: it is not null, and cannot be GPU memory.
#[inline(always)]
pub(crate) fn is_host<T>(local: *const T) -> bool {
    local.addr() > HOST_ABOVE.load(Relaxed)
}

impl Runtime {
    /// The symmetric address of `own`, if it has one.
    #[inline]
    pub(crate) fn find<T>(&self, own: *const T) -> Option<Addr<'_>> {
        SYMMETRIC.into_iter().find_map(|id| self.job().region(id)?.find(own.cast()))
    }

    /// The remote side of `call`, which is refused if `own` is not symmetric.
    #[inline]
    pub(crate) fn remote<T>(&self, call: &str, own: *const T) -> Addr<'_> {
        self.find(own).unwrap_or_else(|| not_symmetric(call, own.cast()))
    }

    /// The local side of a transfer or collective: private memory, or this PE's part of a segment.
    #[inline]
    pub(crate) fn local<T>(&self, own: *const T) -> Local<'_> {
        self.find(own)
            .and_then(|at| at.local(0))
            .unwrap_or_else(|| self.job().private_or_device(own.cast()))
    }

    /// [`Self::local`] for `len` bytes, which are refused if they are known not to exist.
    #[inline]
    pub(crate) fn buffer<T>(&self, call: &str, own: *const T, len: usize) -> Local<'_> {
        match self.find(own) {
            Some(at) => at.local(len).unwrap_or_else(|| past_the_end(call, at, len)),
            None if own.is_null() && len > 0 => pointer::null(call, "buffer"),
            None => self.job().private_or_device(own.cast()),
        }
    }
}

#[cold]
fn past_the_end(call: &str, at: Addr, len: usize) -> ! {
    let (start, end) = (at.offset, at.offset.saturating_add(len));
    let (segment, size) = (at.region.id(), at.region.own().1);
    fail(format_args!("{call} with bytes {start}..{end} of the {segment}, which has {size} bytes"))
}

#[cold]
fn not_symmetric(call: &str, own: *const u8) -> ! {
    let why = match Runtime::get(call).job().region(SegmentId::Statics) {
        Some(_) => {
            "it is neither in the symmetric heap nor a global or static variable of the executable"
        }
        None => {
            "it is not in the symmetric heap, and global variables count only if all PEs run one \
             executable that calls OpenSHMEM itself"
        }
    };
    fail(format_args!("{call} on address {own:p}, which is not symmetric: {why}"))
}
