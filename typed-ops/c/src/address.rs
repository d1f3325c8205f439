//! From a C pointer to the engine's addresses.
//!
//! The fast path is [`direct`]: a subtraction, and the engine's one check. Whatever fails it goes
//! to [`Runtime::remote`], which finds any segment and words the refusal.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use symheap_core::heap::HeapKind;
use symheap_core::memory::{Addr, Local, Region, SegmentId};

use crate::failure::fail;
use crate::runtime::Runtime;

/// The segments in which a pointer names the same object on every PE.
const SYMMETRIC: [SegmentId; 4] =
    [SegmentId::Host, SegmentId::Statics, SegmentId::Pinned, SegmentId::Device];

/// The regions that [`direct`] tries: the heap in use, and the static data. Null outside a job.
static SHORTCUTS: [AtomicPtr<Region>; 2] = [const { AtomicPtr::new(ptr::null_mut()) }; 2];

/// Points the fast path at the segments that `runtime` has now.
pub(crate) fn open_shortcuts(runtime: &Runtime) {
    let job = runtime.job();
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
        self.find(own).and_then(|at| at.local(0)).unwrap_or(Local::private(own))
    }
}

#[cold]
fn not_symmetric(call: &str, own: *const u8) -> ! {
    fail(format_args!(
        "{call} on address {own:p}, which is not symmetric: it lies neither in the symmetric heap \
         nor in a global or static variable of the executable"
    ))
}
