//! The plain loads, stores and copies on a program's shared host memory.
//!
//! Peers may write these bytes at any moment. Rust's memory model has no word on memory shared
//! between processes, nor a bulk copy that tolerates a race, so this module rests on the platform:
//! a racing copy yields a mix of old and new bytes and nothing worse. No reference to such memory
//! is made, and no decision here depends on the bytes copied.

use std::ptr;

use super::processor::{self, Method, SHORT_RUN};
use super::walk::Walk;
use super::{Action, Atomic, AtomicOp, Pattern};
use crate::base::scalar::{Kind, Number, Operator, Scalar, add_scaled, with_number};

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
pub unsafe fn store(shared: *mut u8, value: *const u8, len: usize) {
    // SAFETY: the caller vouches for the bytes, and `is_word` for the alignment.
    unsafe {
        if is_word(shared, len) {
            store_word(shared, value, len);
        } else {
            bytes(shared, value, len);
        }
    }
}

/// [`store`] of what is known to be an aligned word.
#[inline(always)]
pub(crate) unsafe fn store_word(shared: *mut u8, value: *const u8, len: usize) {
    let mut word = 0_u64;
    // SAFETY: the caller vouches for the bytes and the alignment.
    unsafe {
        ptr::copy_nonoverlapping(value, (&raw mut word).cast(), len);
        Atomic::new(AtomicOp::Set, Scalar::unsigned(len as u8), word.into()).apply(shared);
    }
}

/// Reads one element, without tearing if it is an aligned word. It acquires what the writer
/// released by a fence, a quiet or an atomic.
///
/// # Safety
/// Both pointers must be host memory, valid for `len` bytes.
#[inline(always)]
pub unsafe fn load(value: *mut u8, shared: *mut u8, len: usize) {
    // SAFETY: the caller vouches for the bytes, and `is_word` for the alignment.
    unsafe {
        if is_word(shared, len) {
            load_word(value, shared, len);
        } else {
            bytes(value, shared, len);
            std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
        }
    }
}

/// [`load`] of what is known to be an aligned word.
#[inline(always)]
pub(crate) unsafe fn load_word(value: *mut u8, shared: *mut u8, len: usize) {
    // SAFETY: the caller vouches for the bytes and the alignment.
    unsafe {
        let word = Atomic::new(AtomicOp::Fetch, Scalar::unsigned(len as u8), 0).apply(shared);
        ptr::copy_nonoverlapping((&raw const word).cast(), value, len);
    }
}

/// Copies `len` bytes, which may overlap.
///
/// # Safety
/// Both pointers must be host memory, valid for `len` bytes.
#[inline(always)]
pub unsafe fn bytes(to: *mut u8, from: *const u8, len: usize) {
    // SAFETY: the caller vouches for the bytes.
    unsafe { if len < SHORT_RUN { ptr::copy(from, to, len) } else { long_run(to, from, len) } }
}

#[inline(never)]
unsafe fn long_run(to: *mut u8, from: *const u8, len: usize) {
    let is_apart = to.addr().abs_diff(from.addr()) >= len;
    // SAFETY: as for `bytes`, and the processor has the instructions of the loop that it names.
    unsafe {
        match processor::method(len) {
            Method::LookingAhead => walk(Action::Put, Pattern::Run(len), to, from.cast_mut()),
            Method::Loop(copy) if is_apart => copy(to, from, len),
            _ => processor::memmove(from, to, len),
        }
    }
}

/// Carries out a transfer. The caller of an accumulate holds the target's lock.
///
/// # Safety
/// Both pointers must be host memory, valid for every block of `pattern`.
#[inline(always)]
pub unsafe fn transfer(action: Action, pattern: Pattern, remote: *mut u8, local: *mut u8) {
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
pub(crate) unsafe fn untorn(action: Action, pattern: Pattern, remote: *mut u8, local: *mut u8) {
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
    let walk = Walk { pattern, remote, local, is_get: action == Action::Get };
    // SAFETY: as for `transfer`.
    unsafe {
        match action {
            Action::Put | Action::Get => copy_blocks(walk),
            Action::Accumulate { scalar, scale } => {
                with_number!(wrapping scalar, N => accumulate(walk, N::from_word(scale)));
            }
            Action::Combine(scalar, operator) => match scalar.size() {
                8 => combine::<u64>(walk, scalar, operator),
                4 => combine::<u32>(walk, scalar, operator),
                2 => combine::<u16>(walk, scalar, operator),
                1 => combine::<u8>(walk, scalar, operator),
                _ => combine::<u128>(walk, scalar, operator),
            },
        }
    }
}

#[inline(never)]
unsafe fn combine<Bits: Into<u128>>(walk: Walk, scalar: Scalar, operator: Operator) {
    // The width is a constant this way, which leaves the atomic little to choose from.
    let scalar = Scalar { width: size_of::<Bits>() as u8, ..scalar };
    // SAFETY: as for `transfer`.
    unsafe {
        let value = |operand: *mut u8| operand.cast::<Bits>().read_unaligned().into();
        let len = size_of::<Bits>();
        // A sum of integers is the usual case, and as a constant it is one instruction.
        if operator == Operator::Sum && matches!(scalar.kind, Kind::Signed | Kind::Unsigned) {
            return walk.blocks(len, |word, operand, _| {
                let sum = AtomicOp::Combine(Operator::Sum);
                Atomic::new(sum, Scalar::unsigned(size_of::<Bits>() as u8), value(operand))
                    .apply(word);
            });
        }
        walk.blocks(len, |word, operand, _| {
            Atomic::new(AtomicOp::Combine(operator), scalar, value(operand)).apply(word);
        });
    }
}

/// Walks with the block's length as a constant where it is a common one, so that its copy is a
/// move and not a call.
#[inline(always)]
unsafe fn copy_blocks(walk: Walk) {
    // SAFETY: as for `transfer`.
    let copy = |to, from: *mut u8, len| unsafe { ptr::copy(from, to, len) };
    // SAFETY: as above.
    let copy_long = |to, from: *mut u8, len| unsafe {
        if len < SHORT_RUN { copy(to, from, len) } else { processor::memmove(from, to, len) }
    };
    macro_rules! by_length {
        ($($len:literal)*) => {
            match walk.pattern.block() {
                $($len => walk.blocks($len, copy),)*
                len @ ..SHORT_RUN => walk.blocks(len, copy),
                len => walk.blocks(len, copy_long),
            }
        };
    }
    by_length!(1 2 4 8 16 32 64 128);
}

#[inline(never)]
unsafe fn accumulate<N: Number>(walk: Walk, scale: N) {
    /// A run costs a call anyway, so all types share one walk.
    #[inline(never)]
    fn runs(walk: Walk, add: &dyn Fn(*mut u8, *mut u8, usize)) {
        walk.blocks(walk.pattern.block(), add);
    }
    // SAFETY: as for `transfer`.
    let add = move |sum: *mut u8, source: *mut u8, len: usize| unsafe {
        add_scaled(sum.cast(), source.cast(), scale, len / size_of::<N>());
    };
    if walk.pattern.block() == size_of::<N>() {
        walk.blocks(size_of::<N>(), add);
    } else {
        runs(walk, &add);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::memory::prefetch::LONG_RUN;
    use crate::memory::{Dim, Grid};

    fn noise(len: usize, seed: u8) -> Vec<u8> {
        (0..len).map(|at| (at as u32).wrapping_mul(2_654_435_761).to_be_bytes()[0] ^ seed).collect()
    }

    /// Runs `action` on rows of `words` 32-bit words, and compares with a loop over the words.
    fn check(action: Action, words: usize, rows: usize, [remote_gap, local_gap]: [usize; 2]) {
        let (remote_step, local_step) = (4 * words + remote_gap, 4 * words + local_gap);
        let dim = Dim { count: rows, remote: remote_step, local: local_step.cast_signed() };
        let grid = Grid::new(4 * words, [dim].into_iter()).unwrap();
        let mut got = [noise(rows * remote_step, 1), noise(rows * local_step, 2)];
        let mut wanted = got.clone();
        let [remote, local] = &mut wanted;
        for (r, l) in remote.chunks_mut(remote_step).zip(local.chunks_mut(local_step)) {
            let (r, l) = (r[..4 * words].as_chunks_mut().0, l.as_chunks_mut().0);
            for (r, l) in r.iter_mut().zip(l) {
                let sum =
                    || u32::from_le_bytes(*l).wrapping_mul(3).wrapping_add(u32::from_le_bytes(*r));
                match action {
                    Action::Put => *r = *l,
                    Action::Get => *l = *r,
                    Action::Accumulate { .. } | Action::Combine(..) => *r = sum().to_le_bytes(),
                }
            }
        }
        // SAFETY: each side has `rows` steps.
        unsafe { transfer(action, grid.pattern(), got[0].as_mut_ptr(), got[1].as_mut_ptr()) };
        assert!(got == wanted, "{action:?} on {grid:?}");
    }

    const ACTIONS: [Action; 3] =
        [Action::Put, Action::Get, Action::Accumulate { scalar: Scalar::unsigned(4), scale: 3 }];

    proptest! {
        #![proptest_config(crate::base::seeded(40))]

        #[test]
        fn short_blocks_match_a_plain_loop(
            words in 1..40_usize,
            rows in 1..1500_usize,
            gaps in [0..200_usize, 0..200_usize],
        ) {
            ACTIONS.into_iter().for_each(|action| check(action, words, rows, gaps));
        }
    }

    #[test]
    fn long_transfers_match_a_plain_loop() {
        for (words, gaps) in [(37, [3, 0]), (300, [0, 9]), (1001, [64, 5]), (1001, [0, 0])] {
            let rows = LONG_RUN / (4 * words) + 1;
            ACTIONS.into_iter().for_each(|action| check(action, words, rows, gaps));
        }
    }

    #[test]
    fn dense_rows_match_a_plain_loop() {
        for (words, gaps) in [(1, [4, 0]), (1, [1, 12]), (2, [0, 8]), (3, [4, 2])] {
            for rows in (60..80).chain([1000]) {
                ACTIONS.into_iter().for_each(|action| check(action, words, rows, gaps));
            }
        }
    }

    #[test]
    fn long_copies_are_exact_and_may_overlap() {
        // Its period is odd, so that no misplaced line goes unnoticed.
        let period = noise(4099, 0);
        let short = [SHORT_RUN, 32 << 10].into_iter().flat_map(|len| [len, len + 59, len + 77]);
        for len in short.chain([LONG_RUN + 77, (32 << 20) + 77]) {
            let mut got = period.repeat(2 * len / period.len() + 3);
            let mut wanted = got.clone();
            let moves_up = len.next_multiple_of(4096) + 16;
            for (to, from) in
                [(5, len + 100), (0, 300), (len + 34, 3), (300, 0), (moves_up, 0), (16, 0)]
            {
                wanted.copy_within(from..from + len, to);
                let base = got.as_mut_ptr();
                // SAFETY: `copy_within` has found both runs to lie within such a buffer.
                unsafe { bytes(base.add(to), base.add(from), len) };
                assert!(got == wanted, "{len} bytes from {from} to {to}");
            }
        }
    }
}
