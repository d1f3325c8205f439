//! Symmetric addresses.

use std::ptr::NonNull;

use super::{Local, Region, SegmentId};

/// An address that means something on every PE.
#[derive(Clone, Copy)]
pub struct Addr<'a> {
    /// What it lies in.
    pub region: &'a Region,
    /// Bytes from the region's start.
    pub offset: usize,
}

impl<'a> Addr<'a> {
    /// The address `bytes` further on.
    #[inline]
    pub fn skip(self, bytes: usize) -> Self {
        Self { offset: self.offset.saturating_add(bytes), ..self }
    }

    /// The `len` bytes on world PE `pe`, if they exist and the processor can reach them. This is
    /// the fast path's one check: it covers the PE, the range, the node and the kind of memory.
    #[inline(always)]
    pub(crate) fn direct(self, pe: usize, len: usize) -> Option<NonNull<u8>> {
        // No closed window may pass, even for no bytes.
        let last = self.offset.saturating_add(len).wrapping_sub(1);
        // SAFETY: `last` is at most one below the offset.
        unsafe { self.region.through(self.offset, pe, |len| last < len) }
    }

    /// [`Self::direct`] for a word that must be aligned to its `width`, a power of two up to 16.
    #[inline(always)]
    pub(crate) fn direct_word(self, pe: usize, width: usize) -> Option<NonNull<u8>> {
        // The rotation makes a misaligned offset huge, so one comparison checks that too.
        let bits = width.trailing_zeros();
        let fits = |len: usize| self.offset.rotate_right(bits) < len >> bits;
        // SAFETY: only an aligned offset below the length passes.
        unsafe { self.region.through(self.offset, pe, fits) }
    }

    /// The address of `len` bytes on world PE `pe`, for the program's own loads and stores, if the
    /// processor can reach them. It holds also where the windows are closed.
    pub fn mapped(self, pe: usize, len: usize) -> Option<*mut u8> {
        let Region { placement, segment, .. } = self.region;
        let rank = placement.local_rank_of(pe).filter(|_| segment.device.is_none())?;
        let place = self.place(pe, len).filter(|_| self.offset.saturating_add(len) > 0)?;
        Some(segment.bases[rank].wrapping_add(place.offset))
    }

    /// The `len` bytes on this PE, as the local side of a transfer, if they exist.
    #[inline]
    pub fn local(self, len: usize) -> Option<Local<'a>> {
        let (base, own_len) = self.region.own();
        (self.offset.checked_add(len)? <= own_len).then(|| Local {
            ptr: base.wrapping_add(self.offset),
            on_device: self.region.segment.device.is_some(),
            addr: Some(self),
        })
    }

    /// The `len` bytes on world PE `pe`, if they exist.
    pub(crate) fn place(self, pe: usize, len: usize) -> Option<Place> {
        let extent = self.region.extent(pe);
        (self.offset.checked_add(len)? <= extent.len()).then(|| Place {
            pe,
            segment: self.region.id(),
            offset: extent.start + self.offset,
        })
    }
}

/// An address on one PE, in a form that can go to another process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    /// A world PE.
    pub(crate) pe: usize,
    pub(crate) segment: SegmentId,
    /// Bytes from the start of that PE's part of the segment.
    pub(crate) offset: usize,
}

impl Place {
    pub(crate) fn skip(self, bytes: usize) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }
}
