//! Prefetching and copy loops for particular processors, and their portable twins.

#[cfg(not(target_arch = "x86_64"))]
pub use portable::*;
#[cfg(target_arch = "x86_64")]
pub use x86::*;

/// Bytes below which `memmove` is the fastest copy everywhere.
pub(super) const SHORT_RUN: usize = 2 << 10;

/// Bytes in a cache line.
pub(crate) const LINE: usize = 64;

/// How to copy a run whose sides do not overlap.
#[derive(Clone, Copy)]
pub(crate) enum Method {
    /// By [`memmove`].
    Plain,
    /// By `memmove`, in pieces whose lines are asked for ahead.
    LookingAhead,
    /// By a loop for this processor. It takes a destination, a source and at least two lines.
    Loop(unsafe fn(*mut u8, *const u8, usize)),
}

#[cfg(not(target_arch = "x86_64"))]
mod portable {
    pub(crate) const PREFETCHES: bool = false;

    /// Does nothing on this processor.
    pub fn prefetch(_: *const u8) {}

    pub(crate) fn prefetch_to_write(_: *const u8) {}

    pub(crate) fn prefetches_runs() -> bool {
        false
    }

    pub(crate) fn is_zen() -> bool {
        false
    }

    pub(crate) use std::ptr::copy as memmove;

    pub(crate) fn method(_: usize) -> super::Method {
        super::Method::Plain
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{
        __m256i, _MM_HINT_T0, _MM_HINT_T1, _mm_prefetch, _mm_sfence, _mm256_loadu_si256,
        _mm256_store_si256, _mm256_storeu_si256, _mm256_stream_si256,
    };
    use std::sync::atomic::{Ordering, compiler_fence};

    use super::{LINE, Method};

    pub(crate) const PREFETCHES: bool = true;

    /// Asks for the cache line that holds `at`, which may be any address.
    #[inline(always)]
    pub fn prefetch(at: *const u8) {
        // SAFETY: a prefetch is a hint, for which any address will do.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(at.cast()) }
    }

    /// [`prefetch`], which also takes the line away from other cores.
    #[inline(always)]
    pub(crate) fn prefetch_to_write(at: *const u8) {
        // SAFETY: as above. Processors from before this instruction ignore it.
        unsafe {
            std::arch::asm!("prefetchw [{}]", in(reg) at, options(nostack, readonly, preserves_flags))
        }
    }

    /// Whether work on blocks of many lines gains by prefetching.
    #[inline]
    pub(crate) fn prefetches_runs() -> bool {
        is_skylake()
    }

    /// The servers of that family, which are the ones with early AVX-512.
    #[inline]
    fn is_skylake() -> bool {
        is_x86_feature_detected!("avx512bw") && !is_x86_feature_detected!("avx512vbmi")
    }

    /// Only AMD has SSE4a.
    #[inline]
    pub(crate) fn is_zen() -> bool {
        is_x86_feature_detected!("sse4a") && is_x86_feature_detected!("avx2")
    }

    /// The method that measures fastest for `len` bytes. Processors that have not been measured
    /// keep `memmove`, since what speeds one family up slows the other down.
    #[inline]
    pub(crate) fn method(len: usize) -> Method {
        // In KiB. The bounds are where the two sides outgrow a core's share of a cache.
        match len >> 10 {
            32..=384 if is_skylake() => Method::Loop(by_vectors),
            2048..32_768 if is_skylake() => Method::LookingAhead,
            32_768.. if is_skylake() => Method::Loop(in_halves::<false>),
            12_288.. if is_zen() => Method::Loop(in_halves::<true>),
            _ => Method::Plain,
        }
    }

    /// [`std::ptr::copy`] of [`SHORT_RUN`](super::SHORT_RUN) bytes or more.
    ///
    /// A Zen 3's string instruction, which that turns to, takes up to 30 times as long if the bytes move up by less than a
    /// line within their page. So they do from the start of a page to a large block from `malloc`.
    #[inline]
    pub(crate) unsafe fn memmove(from: *const u8, to: *mut u8, len: usize) {
        let is_slow = (1..LINE).contains(&(to.addr().wrapping_sub(from.addr()) % 4096)) && is_zen();
        // SAFETY: the caller vouches for the bytes, and a Zen has the loop's instructions.
        unsafe {
            match is_slow && to.addr().abs_diff(from.addr()) >= len {
                true => by_vectors(to, from, len),
                false => std::ptr::copy(from, to, len),
            }
        }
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

    /// Copies two halves at once. It streams the second round the caches, which spares it reading
    /// the destination, and the first too if `STREAM_BOTH`. A Skylake core cannot fill the memory
    /// bus with either plain or streaming stores, but it can run both at once.
    #[target_feature(enable = "avx2")]
    unsafe fn in_halves<const STREAM_BOTH: bool>(to: *mut u8, from: *const u8, len: usize) {
        const LEAD: usize = 32 * LINE;
        let head = to.addr().wrapping_neg() % LINE;
        let half = (len - head) / (2 * LINE) * LINE;
        let tail = head + 2 * half;
        // SAFETY: every access lies within `len`, and those from `head` on store aligned lines.
        unsafe {
            let load = |at: usize| from.add(at).cast::<[__m256i; 2]>().read_unaligned();
            for at in (head..head + half).step_by(LINE) {
                let [first, second] = [at, at + half].map(|at| to.add(at).cast::<__m256i>());
                let ([a, b], [c, d]) = (load(at), load(at + half));
                if STREAM_BOTH {
                    _mm256_stream_si256(first, a);
                    _mm256_stream_si256(first.add(1), b);
                } else {
                    for side in [from.add(at), from.add(at + half), to.add(at).cast_const()] {
                        _mm_prefetch::<_MM_HINT_T1>(side.wrapping_add(LEAD).cast());
                    }
                    _mm256_store_si256(first, a);
                    _mm256_store_si256(first.add(1), b);
                }
                _mm256_stream_si256(second, c);
                _mm256_stream_si256(second.add(1), d);
            }
            // No release covers streaming stores until this fence has.
            _mm_sfence();
            to.copy_from(from, head);
            to.add(tail).copy_from(from.add(tail), len - tail);
        }
    }

    /// Whichever of them this processor would choose.
    #[test]
    fn every_loop_copies_exactly() {
        assert!(is_x86_feature_detected!("avx2"), "this processor can run none of the loops");
        let source: Vec<u8> = (0..1200).map(|at| (at % 251) as u8 + 1).collect();
        for copy in [by_vectors, in_halves::<false>, in_halves::<true>] {
            for len in [2 * LINE, 3 * LINE - 1, 1000, 1024] {
                for start in 0..=LINE {
                    let (mut got, mut wanted) = ([0; 1200], [0; 1200]);
                    wanted[start..start + len].copy_from_slice(&source[3..3 + len]);
                    // SAFETY: the line above has found both runs to lie within their buffers.
                    unsafe { copy(got.as_mut_ptr().add(start), source.as_ptr().add(3), len) };
                    assert!(got == wanted, "{len} bytes to {start}");
                }
            }
        }
    }
}
