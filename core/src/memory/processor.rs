//! The hint and the copies that depend on the processor, and their portable twins.

#[cfg(not(target_arch = "x86_64"))]
pub(crate) use portable::*;
#[cfg(target_arch = "x86_64")]
pub(crate) use x86::*;

/// Bytes below which `memmove` is the fastest copy everywhere.
pub(super) const SHORT_RUN: usize = 32 << 10;

/// Bytes from which a copy may write round the caches, which spares it reading the destination.
pub(super) const STREAMED_RUN: usize = 32 << 20;

/// Bytes in a cache line.
pub(super) const LINE: usize = 64;

#[cfg(not(target_arch = "x86_64"))]
mod portable {
    pub(crate) const PREFETCHES: bool = false;

    pub(crate) fn prefetch(_: *const u8) {}

    pub(crate) unsafe fn try_copy(_: *mut u8, _: *const u8, _: usize) -> bool {
        false
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{
        __m256i, _MM_HINT_T0, _MM_HINT_T1, _mm_prefetch, _mm_sfence, _mm256_loadu_si256,
        _mm256_store_si256, _mm256_storeu_si256, _mm256_stream_si256,
    };
    use std::sync::atomic::{Ordering, compiler_fence};

    use super::{LINE, STREAMED_RUN};

    /// Bytes up to which both sides fit the second cache of a Skylake server.
    const CACHED_RUN: usize = 384 << 10;

    pub(crate) const PREFETCHES: bool = true;

    /// Asks for the cache line that holds `at`, which may be any address.
    #[inline(always)]
    pub(crate) fn prefetch(at: *const u8) {
        // SAFETY: a prefetch is a hint, for which any address will do.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(at.cast()) }
    }

    /// Copies a run, unless `memmove` does as well. Says whether it has. The loops are those that
    /// measure faster on the Skylake family of servers.
    ///
    /// # Safety
    /// Both sides must be valid for `len` bytes, at least a line, and must not overlap.
    pub(crate) unsafe fn try_copy(to: *mut u8, from: *const u8, len: usize) -> bool {
        let is_skylake =
            is_x86_feature_detected!("avx512bw") && !is_x86_feature_detected!("avx512vbmi");
        // SAFETY: a Skylake has the instructions, and the caller vouches for the bytes.
        unsafe {
            match len {
                ..=CACHED_RUN if is_skylake => by_vectors(to, from, len),
                STREAMED_RUN.. if is_skylake => half_streamed(to, from, len),
                _ => return false,
            }
        }
        true
    }

    /// Within the second cache it beats the string instruction that `memmove` turns to.
    #[target_feature(enable = "avx2")]
    unsafe fn by_vectors(to: *mut u8, from: *const u8, len: usize) {
        // SAFETY: every line lies within `len`.
        let line = |at: usize| unsafe {
            let (to, from) = (to.add(at).cast::<__m256i>(), from.add(at).cast::<__m256i>());
            let (a, b) = (_mm256_loadu_si256(from), _mm256_loadu_si256(from.add(1)));
            _mm256_storeu_si256(to, a);
            _mm256_storeu_si256(to.add(1), b);
            // It orders nothing, but stops the compiler from making the loop a call to `memcpy`.
            compiler_fence(Ordering::SeqCst);
        };
        // The first and the last cover the ragged ends, so that all others are whole lines.
        line(0);
        (LINE - to.addr() % LINE..len - LINE).step_by(LINE).for_each(line);
        line(len - LINE);
    }

    /// One core cannot fill the memory bus with either plain or streaming stores, but it can run
    /// both at once.
    #[target_feature(enable = "avx2")]
    unsafe fn half_streamed(to: *mut u8, from: *const u8, len: usize) {
        const LEAD: usize = 32 * LINE;
        let head = to.addr().wrapping_neg() % LINE;
        let half = (len - head) / (2 * LINE) * LINE;
        let tail = head + 2 * half;
        // SAFETY: every access lies within `len`, and those from `head` on store aligned lines.
        unsafe {
            let load = |at: usize| from.add(at).cast::<[__m256i; 2]>().read_unaligned();
            for at in (head..head + half).step_by(LINE) {
                for side in [from.add(at), from.add(at + half), to.add(at).cast_const()] {
                    _mm_prefetch::<_MM_HINT_T1>(side.wrapping_add(LEAD).cast());
                }
                let [plain, streamed] = [at, at + half].map(|at| to.add(at).cast::<__m256i>());
                let ([a, b], [c, d]) = (load(at), load(at + half));
                _mm256_store_si256(plain, a);
                _mm256_store_si256(plain.add(1), b);
                _mm256_stream_si256(streamed, c);
                _mm256_stream_si256(streamed.add(1), d);
            }
            // No release covers streaming stores until this fence has.
            _mm_sfence();
            to.copy_from(from, head);
            to.add(tail).copy_from(from.add(tail), len - tail);
        }
    }
}
