//! Asks for the cache lines of a long transfer some way ahead of the work on them.
//!
//! The processor's own prefetcher stops at every page and follows no long stride, so by itself one
//! core keeps too few lines in flight to use the bandwidth that it could have.

use super::Pattern;

const LINE: usize = 64;

/// Bytes worked on between two bursts of requests. It is a multiple of every element's size.
const PIECE: usize = 4 * LINE;

/// Bytes by which the requests lead the work.
const LEAD: usize = 16 * LINE;

/// Contiguous bytes from which both sides no longer fit a core's own caches.
pub(super) const LONG_RUN: usize = 2 << 20;

/// Bytes past which `memmove` may write round the caches, which spares it reading the destination.
const STREAMED_RUN: usize = 32 << 20;

/// Short blocks count as scattered from this stride on, and from this many.
const SCATTERED_STRIDE: usize = 2 * LINE;
const SCATTERED_BLOCKS: usize = 512;

/// From a block to the one that is worked on about [`LEAD`] bytes later, on each side.
#[derive(Clone, Copy)]
pub(super) struct Lookahead {
    remote: isize,
    local: isize,
}

impl Lookahead {
    /// `None` where the caches or the processor do better by themselves.
    #[inline]
    pub(super) fn of(pattern: Pattern) -> Option<Self> {
        let (block, bytes) = (pattern.block(), pattern.bytes());
        let row = match pattern {
            Pattern::Grid(grid) => grid.dims().first().copied().unwrap_or_default(),
            Pattern::Run(_) => Default::default(),
            Pattern::Indexed { .. } => return None,
        };
        let pays = if block < SCATTERED_STRIDE {
            row.remote.max(row.local.unsigned_abs()) >= SCATTERED_STRIDE
                && bytes >= SCATTERED_BLOCKS * block
        } else {
            bytes >= LONG_RUN
        };
        (machine::PREFETCHES && pays).then(|| {
            let blocks = LEAD.div_ceil(block.max(SCATTERED_STRIDE)).cast_signed();
            let [remote, local] =
                [row.remote.cast_signed(), row.local].map(|stride| stride.wrapping_mul(blocks));
            Self { remote, local }
        })
    }

    /// [`Self::of`] for a plain copy of `len` bytes.
    pub(super) fn of_copy(len: usize) -> Option<Self> {
        Self::of(Pattern::Run(len)).filter(|_| len < STREAMED_RUN || machine::streams_slowly())
    }

    /// Has `work` cover one block of `len` bytes, in pieces and in order. Sides that overlap stay
    /// one piece, so that a copy can still choose its direction.
    #[inline(always)]
    pub(super) fn cover(
        self,
        remote: *mut u8,
        local: *mut u8,
        len: usize,
        work: impl Fn(*mut u8, *mut u8, usize),
    ) {
        if len > PIECE && remote.addr().abs_diff(local.addr()) < len {
            return work(remote, local, len);
        }
        let mut done = 0;
        while done < len {
            let piece = PIECE.min(len - done);
            let (remote_ahead, local_ahead, ahead) = if done + LEAD < len {
                (remote, local, done + LEAD)
            } else {
                let ahead = done + LEAD - len.max(LEAD);
                (remote.wrapping_offset(self.remote), local.wrapping_offset(self.local), ahead)
            };
            for line in 0..piece.div_ceil(LINE) {
                machine::prefetch(remote_ahead.wrapping_add(ahead + line * LINE));
                machine::prefetch(local_ahead.wrapping_add(ahead + line * LINE));
            }
            work(remote.wrapping_add(done), local.wrapping_add(done), piece);
            done += piece;
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod machine {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};

    pub(super) const PREFETCHES: bool = true;

    #[inline(always)]
    pub(super) fn prefetch(line: *const u8) {
        // SAFETY: a prefetch is a hint, for which any address will do.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(line.cast()) }
    }

    /// On the Skylake family of servers, a core's streaming stores are slower than its plain ones.
    pub(super) fn streams_slowly() -> bool {
        is_x86_feature_detected!("avx512bw") && !is_x86_feature_detected!("avx512vbmi")
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod machine {
    pub(super) const PREFETCHES: bool = false;

    pub(super) fn prefetch(_: *const u8) {}

    pub(super) fn streams_slowly() -> bool {
        false
    }
}
