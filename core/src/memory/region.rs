//! Regions, and their tables of windows, which are all that the fast path reads.

use std::fmt::Display;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use super::{Addr, AtomicGate, Place, Placement, Segment, SegmentId};

/// How the processor reaches one PE's part of a region. `len` is 0 if it cannot.
#[derive(Clone, Copy)]
struct Window {
    /// Aligned for any word.
    base: NonNull<u8>,
    len: usize,
}

/// The windows of this many PEs lie in the region itself. That spares them two loads.
const NEAR: usize = 64;

/// A range of one segment on each PE: the whole segment, or a block whose place and length differ
/// from PE to PE.
pub struct Region {
    /// By world PE. These tables are all that the fast path reads.
    near: [Window; NEAR],
    far: Box<[Window]>,
    /// By world PE, unless the region is the whole segment.
    extents: Option<Box<[Range<usize>]>>,
    pub(crate) segment: Arc<Segment>,
    /// The job that the region belongs to, identified by its placement.
    pub(crate) placement: Arc<Placement>,
    /// The size of its elements, for messages, or 0 if it has no type.
    pub(crate) element: usize,
    own: (*mut u8, usize),
    /// The length of this PE's own window.
    pub(super) own_window: usize,
    /// Addresses that include those of all the segment's parts.
    hull: Range<usize>,
    gate: *const AtomicGate,
}

// SAFETY: the pointers are addresses of shared memory that `segment` keeps alive.
unsafe impl Send for Region {}
// SAFETY: as for `Send`.
unsafe impl Sync for Region {}

impl Region {
    pub(crate) fn new(
        placement: &Arc<Placement>,
        segment: Arc<Segment>,
        extents: Option<Box<[Range<usize>]>>,
    ) -> Self {
        let part = |pe: usize| {
            let base = segment.bases[placement.local_rank_of(pe)?];
            let extent = extents.as_ref().map_or(0..segment.size, |extents| extents[pe].clone());
            Some((base.wrapping_add(extent.start), extent.len()))
        };
        let is_engines = matches!(segment.id, SegmentId::Scratch | SegmentId::Status);
        let is_open = segment.device.is_none() && (is_engines || !placement.is_watched);
        let window = |pe: usize| match part(pe).filter(|_| is_open) {
            Some((base, len)) => {
                assert!(base.addr().is_multiple_of(size_of::<u128>()));
                Window { base: NonNull::new(base).unwrap_or(NonNull::dangling()), len }
            }
            None => Window { base: NonNull::dangling(), len: 0 },
        };
        let last = *placement.local_pes().last().expect("a PE lies on its own node");
        let (near, far) = (std::array::from_fn(window), (NEAR..=last).map(window).collect());
        let own = part(placement.my_pe()).expect("a PE lies on its own node");
        let (gate, placement) = (segment.gate, placement.clone());
        let own_window = if is_open { own.1 } else { 0 };
        let starts = segment.bases.iter().map(|base| base.addr());
        let hull = starts.clone().min().unwrap_or(0)..starts.max().unwrap_or(0) + segment.size;
        Self { near, far, extents, segment, placement, element: 0, own, own_window, hull, gate }
    }

    /// The address `offset` bytes into the region.
    #[inline]
    pub fn at(&self, offset: usize) -> Addr<'_> {
        Addr { region: self, offset }
    }

    /// The address of the byte at `own`, if that lies in this PE's part.
    #[inline]
    pub fn find(&self, own: *const u8) -> Option<Addr<'_>> {
        let offset = own.addr().wrapping_sub(self.own.0.addr());
        (offset < self.own.1).then(|| self.at(offset))
    }

    /// Where the byte at `address` lies, if in the segment's part of any PE of this node.
    #[inline]
    pub(crate) fn place_of(&self, address: usize) -> Option<Place> {
        self.hull.contains(&address).then_some(())?;
        let ranks =
            std::iter::once(self.placement.my_local_rank()).chain(0..self.segment.bases.len());
        let (rank, offset) = ranks
            .map(|rank| (rank, address.wrapping_sub(self.segment.bases[rank].addr())))
            .find(|&(_, offset)| offset < self.segment.size)?;
        Some(Place { pe: self.placement.local_pes()[rank], segment: self.id(), offset })
    }

    /// The segment that the region lies in.
    #[inline]
    pub fn id(&self) -> SegmentId {
        self.segment.id
    }

    /// This PE's number in the region's job.
    pub fn my_pe(&self) -> usize {
        self.placement.my_pe()
    }

    /// This PE's part: its address, which for the device heap is a device address, and its length.
    #[inline]
    pub fn own(&self) -> (*mut u8, usize) {
        self.own
    }

    /// What the processor must pass for an atomic that writes here, if anything.
    #[inline(always)]
    pub fn gate(&self) -> Option<&AtomicGate> {
        // SAFETY: the segment keeps it alive.
        unsafe { self.gate.as_ref() }
    }

    /// Where the region lies in the segment of world PE `pe`.
    pub fn extent(&self, pe: usize) -> Range<usize> {
        self.extents.as_ref().map_or(0..self.segment.size, |extents| extents[pe].clone())
    }

    /// The byte at `offset` on world PE `pe`, if the length of that PE's window `fits`.
    ///
    /// # Safety
    /// No length below `offset` may fit.
    #[inline(always)]
    pub(super) unsafe fn through(
        &self,
        offset: usize,
        pe: usize,
        fits: impl Fn(usize) -> bool,
    ) -> Option<NonNull<u8>> {
        let open = |Window { base, len }| {
            if !fits(len) {
                // Without the second hint the branch becomes a select for a while, and loses the first.
                std::hint::cold_path();
                std::hint::black_box(());
                return None;
            }
            // SAFETY: the offset lies within the window.
            Some(unsafe { base.add(offset) })
        };
        if let Some(&window) = self.near.get(pe) {
            return open(window);
        }
        std::hint::cold_path();
        open(*self.far.get(pe - NEAR)?)
    }

    /// Says that the `len` bytes at `offset` reach past the part of world PE `pe`.
    #[cold]
    pub(crate) fn describe_overrun(&self, offset: usize, len: usize, pe: usize) -> String {
        let whole: &dyn Display = if self.extents.is_none() { &self.id() } else { &"block" };
        describe_overrun(whole, self.extent(pe).len(), self.element, offset, len)
    }
}

/// Says that the `len` bytes at `offset` reach past the `whole`, which `has` so many. It counts in elements
/// of `size` bytes where it can.
pub(crate) fn describe_overrun(
    whole: &dyn Display,
    has: usize,
    size: usize,
    offset: usize,
    len: usize,
) -> String {
    let end = offset.saturating_add(len);
    if size > 0 && offset.is_multiple_of(size) && end.is_multiple_of(size) {
        format!(
            "elements {}..{} of the {whole}, which has {}",
            offset / size,
            end / size,
            has / size
        )
    } else {
        format!("bytes {offset}..{end} of the {whole}, which has {has} bytes")
    }
}
