//! Every plain load, store and copy on shared host memory.
//!
//! Peers may write these bytes at any moment. Rust's memory model has no word on memory shared
//! between processes, nor a bulk copy that tolerates a race, so this module rests on the platform:
//! a racing copy yields a mix of old and new bytes and nothing worse. No reference to such memory
//! is made, and no decision here depends on the bytes copied.

use std::ptr;

use super::{Action, Atomic, AtomicOp, Pattern};
use crate::scalar::{Number, Scalar, add_scaled, with_number};

/// Whether `len` bytes at `at` are a word that one instruction moves whole.
#[inline(always)]
fn is_word(at: *const u8, len: usize) -> bool {
    matches!(len, 1 | 2 | 4 | 8) && at.addr().is_multiple_of(len)
}

/// Writes one element, without tearing if it is an aligned word.
///
/// # Safety
/// Both pointers must be host memory, valid for `len` bytes.
#[inline(always)]
pub(crate) unsafe fn store(shared: *mut u8, value: *const u8, len: usize) {
    // SAFETY: the caller vouches for the bytes, and `is_word` for the alignment.
    unsafe {
        if is_word(shared, len) {
            let mut word = 0_u64;
            ptr::copy_nonoverlapping(value, (&raw mut word).cast(), len);
            Atomic::new(AtomicOp::Set, Scalar::unsigned(len as u8), word.into()).apply(shared);
        } else {
            ptr::copy(value, shared, len);
        }
    }
}

/// Reads one element, without tearing if it is an aligned word. It acquires what the writer
/// released by a fence, a quiet or an atomic.
///
/// # Safety
/// Both pointers must be host memory, valid for `len` bytes.
#[inline(always)]
pub(crate) unsafe fn load(value: *mut u8, shared: *mut u8, len: usize) {
    // SAFETY: the caller vouches for the bytes, and `is_word` for the alignment.
    unsafe {
        if is_word(shared, len) {
            let word = Atomic::new(AtomicOp::Fetch, Scalar::unsigned(len as u8), 0).apply(shared);
            ptr::copy_nonoverlapping((&raw const word).cast(), value, len);
        } else {
            ptr::copy(shared, value, len);
            std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
        }
    }
}

/// Copies `len` bytes, which may overlap.
///
/// # Safety
/// Both pointers must be host memory, valid for `len` bytes.
#[inline(always)]
pub(crate) unsafe fn bytes(to: *mut u8, from: *const u8, len: usize) {
    // SAFETY: the caller vouches for the bytes.
    unsafe { ptr::copy(from, to, len) }
}

/// Carries out a transfer. The caller of an accumulate holds the target's lock.
///
/// # Safety
/// Both pointers must be host memory, valid for every block of `pattern`.
#[inline(always)]
pub(crate) unsafe fn transfer(action: Action, pattern: Pattern, remote: *mut u8, local: *mut u8) {
    // SAFETY: the caller vouches for the blocks.
    unsafe {
        match (action, pattern) {
            (Action::Put, Pattern::Run(len)) => bytes(remote, local, len),
            (Action::Get, Pattern::Run(len)) => bytes(local, remote, len),
            _ => walk(action, pattern, remote, local),
        }
    }
}

/// [`transfer`], for one that may stand for a single element and then must not tear.
///
/// # Safety
/// As for [`transfer`].
#[inline]
pub(crate) unsafe fn transfer_whole_words(
    action: Action,
    pattern: Pattern,
    remote: *mut u8,
    local: *mut u8,
) {
    // SAFETY: the caller vouches for the blocks.
    unsafe {
        match (action, pattern) {
            (Action::Put, Pattern::Run(len @ ..=8)) => store(remote, local, len),
            (Action::Get, Pattern::Run(len @ ..=8)) => load(local, remote, len),
            _ => transfer(action, pattern, remote, local),
        }
    }
}

unsafe fn walk(action: Action, pattern: Pattern, remote: *mut u8, local: *mut u8) {
    // SAFETY: as for `transfer`.
    unsafe {
        match action {
            Action::Put => blocks(pattern, |r, l, len| bytes(remote.add(r), local.offset(l), len)),
            Action::Get => blocks(pattern, |r, l, len| bytes(local.offset(l), remote.add(r), len)),
            Action::Accumulate { scalar, scale } => {
                with_number!(scalar, N => accumulate(pattern, remote, local, N::from_word(scale)));
            }
        }
    }
}

/// Walks with the block's length as a constant where it is a common one, so that its copy is a
/// move and not a call.
#[inline(always)]
fn blocks(pattern: Pattern, copy: impl Fn(usize, isize, usize)) {
    macro_rules! by_length {
        ($($len:literal)*) => {
            match pattern.block() {
                $($len => pattern.each_block(|remote, local| copy(remote, local, $len)),)*
                len => pattern.each_block(|remote, local| copy(remote, local, len)),
            }
        };
    }
    by_length!(1 2 4 8 16 32);
}

unsafe fn accumulate<N: Number>(pattern: Pattern, remote: *mut u8, local: *mut u8, scale: N) {
    // SAFETY: as for `transfer`.
    let add = |r, l, count| unsafe {
        add_scaled(remote.add(r).cast(), local.offset(l).cast(), scale, count);
    };
    match pattern.block() / size_of::<N>() {
        1 => pattern.each_block(|r, l| add(r, l, 1)),
        count => pattern.each_block(|r, l| add(r, l, count)),
    }
}
