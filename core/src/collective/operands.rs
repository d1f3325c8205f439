//! The buffers of one member's call.

use crate::memory::Local;

/// Bytes that are staged at a time: few enough to be in the second-level cache when they are read.
pub(super) const CHUNK: usize = 256 << 10;

/// A destination, a source, and `count` elements of `size` bytes in one member's part of them.
///
/// Every `unsafe` function that takes these asks that each buffer be valid for the parts that its
/// collective uses.
#[derive(Clone, Copy)]
pub(crate) struct Operands<'a> {
    pub(crate) dest: Local<'a>,
    pub(crate) source: Local<'a>,
    pub(crate) count: usize,
    pub(crate) size: usize,
}

impl<'a> Operands<'a> {
    #[inline(always)]
    pub(super) fn bytes(dest: Local<'a>, source: Local<'a>, count: usize) -> Self {
        Self { dest, source, count, size: 1 }
    }

    /// The bytes in a part.
    #[inline(always)]
    pub(super) fn len(self) -> usize {
        self.count * self.size
    }

    /// Splits it into runs of elements, of `most` bytes at most.
    pub(super) fn chunks(self, most: usize) -> impl Iterator<Item = Self> {
        (0..self.count).step_by(most / self.size).map(move |first| {
            let (at, count) = (first * self.size, (most / self.size).min(self.count - first));
            Self { dest: self.dest.skip(at), source: self.source.skip(at), count, ..self }
        })
    }
}
