//! Keeps accumulates and atomics on the same word from losing each other's updates.
//!
//! An accumulate holds its target PE's lock, and adds with plain vector instructions. An atomic that
//! must exclude accumulates can take that lock too. But a shared counter should not wait behind a
//! long accumulate. So each PE has a short list of words, which accumulates update with atomic
//! instructions, and on which atomics need no lock. A word is listed on its first such atomic if
//! its entry is free, and stays listed until its block is freed.
//!
//! A long accumulate narrows the lock to its own span of offsets. Whoever then takes the lock waits only for the
//! spans that overlap its own.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicUsize};

use super::walk::Walk;
use super::{Atomic, AtomicOp, Pattern};
use crate::base::Result;
use crate::base::scalar::{Number, Operator, Scalar, add_scaled, with_number};

/// The entries of a PE's list. A word's entry follows from its offset, and a prime spreads any
/// evenly spaced words over all of them.
const LISTED: usize = 31;

/// The size and alignment of a listed word. A narrower atomic lists the word that it lies in.
const WORD: usize = size_of::<u64>();

/// The accumulates that can hold a span of one PE at a time.
const SPANS: usize = 16;

/// One PE's accumulate lock and list, in memory that its node shares. Zeroes are a valid value.
#[repr(C, align(128))]
pub(crate) struct AccumulateLock {
    /// Offsets in the arena. They change only under the lock.
    words: [AtomicUsize; LISTED],
    /// A bit for each entry that is in use.
    used: AtomicU32,
    /// One more than the holder's local rank, or zero.
    holder: AtomicUsize,
    /// A bit for each span that is held. Only the lock's holder sets one.
    held: AtomicU32,
    /// Each one's start and end, and its holder's local rank. They change only under the lock.
    spans: [[AtomicUsize; 3]; SPANS],
}

impl AccumulateLock {
    /// Takes the lock for the PE with `local_rank`, or gives the local rank of its holder.
    #[inline]
    pub(crate) fn try_lock(&self, local_rank: usize) -> Result<AccumulateGuard<'_>, usize> {
        // Pairs with the release in the guard's drop.
        let take = || {
            self.holder
                .compare_exchange(0, local_rank + 1, Acquire, Relaxed)
                .map_err(|holder| holder - 1)
        };
        self.holder().map_or_else(take, Err).map(|_| AccumulateGuard(self))
    }

    #[inline]
    pub(crate) fn holder(&self) -> Option<usize> {
        self.holder.load(Relaxed).checked_sub(1)
    }
}

/// Holds a span of an [`AccumulateLock`], or else all of it.
pub(crate) enum NarrowedGuard<'a> {
    Span(&'a AccumulateLock, u32),
    Whole(#[expect(dead_code, reason = "it is only dropped")] AccumulateGuard<'a>),
}

impl Drop for NarrowedGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Self::Span(lock, span) = self {
            // Pairs with the acquire in `span_holder`.
            lock.held.fetch_and(!(1 << *span), Release);
        }
    }
}

/// Holds an [`AccumulateLock`].
pub(crate) struct AccumulateGuard<'a>(&'a AccumulateLock);

impl<'a> AccumulateGuard<'a> {
    /// The local rank of a PE that holds some of `span`. Until there is none, the lock does not cover that.
    #[inline]
    pub(crate) fn span_holder(&self, span: &Range<usize>) -> Option<usize> {
        // Pairs with the release in the drop of a `NarrowedGuard`.
        let held = Some(self.0.held.load(Acquire)).filter(|&held| held != 0)?;
        let spans = (0..SPANS).filter(|index| held & 1 << index != 0);
        let mut spans =
            spans.map(|index| self.0.spans[index].each_ref().map(|it| it.load(Relaxed)));
        spans
            .find(|&[start, end, _]| start < span.end && span.start < end)
            .map(|[.., holder]| holder)
    }

    /// Gives up all but `span`, which the lock must cover, if there are many `bytes` to add in it and an entry is free.
    #[inline]
    pub(crate) fn narrow(self, span: Range<usize>, bytes: usize) -> NarrowedGuard<'a> {
        /// Below this, the work takes no longer than two more atomic instructions on a shared line.
        const WORTH_IT: usize = 2 << 10;
        let (lock, free) = (self.0, self.0.held.load(Relaxed).trailing_ones());
        let Some(entry) = lock.spans.get(free as usize).filter(|_| bytes >= WORTH_IT) else {
            return NarrowedGuard::Whole(self);
        };
        let values = [span.start, span.end, lock.holder.load(Relaxed) - 1];
        entry.iter().zip(values).for_each(|(field, value)| field.store(value, Relaxed));
        lock.held.fetch_or(1 << free, Relaxed);
        NarrowedGuard::Span(lock, free)
    }

    #[inline]
    fn words(&self) -> impl Iterator<Item = usize> {
        let mut left = self.0.used.load(Relaxed);
        std::iter::from_fn(move || {
            let word = self.0.words.get(left.trailing_zeros() as usize)?;
            left &= left - 1;
            Some(word.load(Relaxed))
        })
    }

    /// Lists the word at `offset` if its entry is free. Says whether it is listed.
    #[inline]
    pub(crate) fn list(&self, offset: usize) -> bool {
        let (word, entry, used) =
            (offset - offset % WORD, entry(offset), self.0.used.load(Relaxed));
        if used & 1 << entry == 0 {
            self.0.words[entry].store(word, Relaxed);
            self.0.used.store(used | 1 << entry, Relaxed);
        }
        self.0.words[entry].load(Relaxed) == word
    }

    /// Takes the words of a freed block off the list.
    pub(crate) fn unlist(&self, block: Range<usize>) {
        let kept = self.words().filter(|word| !block.contains(word));
        self.0.used.store(kept.map(|word| 1 << entry(word)).sum(), Relaxed);
    }

    /// The listed words that overlap `span`, in ascending order.
    #[inline]
    pub(crate) fn listed_in(&self, span: Range<usize>) -> Vec<usize> {
        let overlaps = |&word: &usize| word < span.end && span.start < word + WORD;
        let mut words: Vec<_> = self.words().filter(overlaps).collect();
        words.sort_unstable();
        words
    }
}

#[inline]
fn entry(offset: usize) -> usize {
    offset / WORD % LISTED
}

impl Drop for AccumulateGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.holder.store(0, Release);
    }
}

/// An accumulate of one element, as an atomic. Says whether the element is a word, and so is done.
///
/// # Safety
/// Both pointers must be host memory, valid for one element.
#[inline]
pub(crate) unsafe fn accumulate_word(
    (scalar, scale): (Scalar, u128),
    remote: *mut u8,
    local: *const u8,
) -> bool {
    let is_word = scalar.size() <= WORD && remote.addr() & (scalar.size() - 1) == 0;
    if is_word {
        // SAFETY: the caller vouches for both elements, and the remote one is aligned.
        with_number!(wrapping scalar, N => unsafe {
            add_atomically(scalar, N::from_word(scale), remote.cast(), local.cast());
        });
    }
    is_word
}

unsafe fn add_atomically<N: Number>(scalar: Scalar, scale: N, sum: *mut N, source: *const N) {
    // The width is a constant this way, which leaves the atomic little to choose from.
    let scalar = Scalar { width: size_of::<N>() as u8, ..scalar };
    // SAFETY: the caller vouches for both elements, and for the alignment of `sum`.
    unsafe {
        let product = scale.product(source.read_unaligned()).to_word();
        Atomic::new(AtomicOp::Combine(Operator::Sum), scalar, product).apply(sum.cast());
    }
}

/// An accumulate that adds with atomic instructions within the `words` at these ascending addresses.
///
/// # Safety
/// Both pointers must be host memory, valid for every block of `pattern`.
pub(crate) unsafe fn accumulate_around(
    words: &[usize],
    (scalar, scale): (Scalar, u128),
    pattern: Pattern,
    remote: *mut u8,
    local: *mut u8,
) {
    // SAFETY: the walk stays within the blocks that the caller vouches for.
    let add: &dyn Fn(*mut u8, *mut u8, usize) = with_number!(wrapping scalar, N => &move |sum, source, len| unsafe {
        add_run(words, scalar, N::from_word(scale), sum.cast(), source.cast(), len / size_of::<N>());
    });
    Walk { pattern, remote, local, is_get: false }.blocks(pattern.block(), add);
}

/// [`accumulate_around`] for one run of `count` elements.
unsafe fn add_run<N: Number>(
    words: &[usize],
    scalar: Scalar,
    scale: N,
    sum: *mut N,
    source: *const N,
    count: usize,
) {
    let (size, mut done) = (size_of::<N>(), 0);
    // No atomic has the type of an element that is misaligned, or is wider than a word.
    let words = if size <= WORD && sum.addr().is_multiple_of(size) { words } else { &[] };
    let index = |address: usize| (address.saturating_sub(sum.addr()) / size).min(count);
    // SAFETY: every index is below `count`, and the atomic's element is aligned.
    unsafe {
        for inside in words.iter().map(|&word| index(word)..index(word + WORD)) {
            if inside.is_empty() {
                continue;
            }
            add_scaled(sum.add(done), source.add(done), scale, inside.start - done);
            done = inside.end;
            inside.for_each(|at| add_atomically(scalar, scale, sum.add(at), source.add(at)));
        }
        add_scaled(sum.add(done), source.add(done), scale, count - done);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::{Dim, Grid};

    #[test]
    fn every_element_is_added_once_wherever_the_listed_words_lie() {
        let dim = Dim { count: 3, remote: 4 * 23, local: 4 * 19 };
        let grid = Grid::new(4 * 19, [dim].into_iter()).unwrap();
        let mut source: Vec<u32> = (1..=3 * 19).collect();
        for (first, second) in (0..36).flat_map(|a| (a + 1..36).map(move |b| (a, b))) {
            let mut memory = [0_u64; 36];
            let words = [first, second].map(|index| (&raw const memory[index]).addr());
            let sums: &mut [u32] = &mut bytemuck::cast_slice_mut(&mut memory)[1..];
            let (to, from) = (sums.as_mut_ptr().cast(), source.as_mut_ptr().cast());
            // SAFETY: both sides have three rows.
            unsafe {
                accumulate_around(&words, (Scalar::unsigned(4), 2), grid.pattern(), to, from)
            };
            for (at, &sum) in (0..).zip(&*sums) {
                let (row, column) = (at / 23, at % 23);
                let wanted = if row < 3 && column < 19 { 2 * (row * 19 + column + 1) } else { 0 };
                assert_eq!(sum, wanted, "element {at}, with words {first} and {second}");
            }
        }
    }

    #[test]
    fn a_narrowed_lock_holds_up_only_what_overlaps_it() {
        // SAFETY: zeroes are a valid lock.
        let lock: AccumulateLock = unsafe { std::mem::zeroed() };
        let narrow = |rank: usize| {
            lock.try_lock(rank).unwrap().narrow(rank * 8192..rank * 8192 + 4096, 4096)
        };
        let mut guards = Vec::from_iter((0..SPANS).map(narrow));
        let holder = |span| lock.try_lock(99).unwrap().span_holder(&span);
        assert_eq!([4095..4096, 4096..8192, 8000..8193].map(holder), [Some(0), None, Some(1)]);
        let one_too_many = narrow(SPANS);
        assert!(lock.try_lock(99).is_err());
        drop((one_too_many, guards.remove(1)));
        assert_eq!(holder(8000..8193), None);
    }

    #[test]
    fn the_list_has_room_again_once_a_block_is_freed() {
        // SAFETY: zeroes are a valid lock.
        let lock: AccumulateLock = unsafe { std::mem::zeroed() };
        let guard = lock.try_lock(0).unwrap();
        assert!(lock.try_lock(0).is_err() && lock.try_lock(0).is_err());
        assert!((0..LISTED).rev().all(|index| guard.list(index * 64)));
        assert!(guard.list(68) && !guard.list(136 + 30 * WORD));
        guard.unlist(128..256);
        assert!(guard.list(136 + 30 * WORD));
        assert_eq!(guard.listed_in(68..377), [64, 256, 320, 376]);
    }
}
