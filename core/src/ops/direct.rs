//! The fast path: operations on memory that this processor can load and store.
//!
//! A [`Direct`] comes only from a region's table of windows. So closing that table sends every
//! operation of every front end to [`Context::issue`](super::Context::issue).

use std::mem::MaybeUninit;

use crate::memory::{Action, Addr, Atomic, AtomicOp, Pattern, copy};

const fn is_word<T>() -> bool {
    size_of::<T>() == align_of::<T>() && size_of::<T>() <= size_of::<u64>()
}

/// Bytes of some PE's symmetric memory that have been found to exist, in this address space.
#[derive(Clone, Copy)]
pub struct Direct(std::ptr::NonNull<u8>);

/// Each method asks that it use no more bytes than were checked, and that their job still runs.
#[expect(clippy::missing_safety_doc, reason = "it is the same for all")]
impl Direct {
    /// The `len` bytes at `at` on world PE `pe`, if the processor can reach them.
    #[inline(always)]
    pub fn bytes(at: Addr, len: usize, pe: usize) -> Option<Self> {
        at.direct(pe, len).map(Self)
    }

    /// [`Self::bytes`] for a word that must be aligned to its `width`.
    #[inline(always)]
    fn word(at: Addr, width: usize, pe: usize) -> Option<Self> {
        at.direct_word(pe, width).map(Self)
    }

    /// [`Self::bytes`] for one `T`, which must be aligned if it is a word.
    #[inline(always)]
    pub fn element<T>(at: Addr, pe: usize) -> Option<Self> {
        if is_word::<T>() {
            Self::word(at, size_of::<T>(), pe)
        } else {
            Self::bytes(at, size_of::<T>(), pe)
        }
    }

    /// The word for `atomic`, unless that would have to pass the region's gate.
    #[inline(always)]
    pub fn for_atomic(at: Addr, atomic: Atomic, pe: usize) -> Option<Self> {
        let is_gated = atomic.op != AtomicOp::Fetch && at.region.gate().is_some();
        Self::word(at, atomic.scalar.size(), pe).filter(|_| !is_gated)
    }

    /// Applies an atomic to the pinned heap, while no GPU applies any there, and gives the old bits.
    /// The gate takes more registers than the fast path can spare, so this is a second try.
    #[inline(always)]
    pub fn gated_atomic(at: Addr, atomic: Atomic, pe: usize) -> Option<u128> {
        let (gate, word) = (at.region.gate()?, Self::word(at, atomic.scalar.size(), pe)?);
        // SAFETY: the word has just been checked.
        gate.pass(word.as_ptr(), || unsafe { word.atomic(atomic) })
    }

    /// The address, for the program's own loads and stores.
    #[inline(always)]
    pub fn as_ptr(self) -> *mut u8 {
        self.0.as_ptr()
    }

    /// Puts or gets. `local` must be host memory that is valid for every block.
    #[inline(always)]
    pub unsafe fn transfer(self, action: Action, pattern: Pattern, local: *mut u8) {
        let remote = self.as_ptr();
        // SAFETY: the caller vouches for both sides.
        unsafe {
            match (action, pattern) {
                // `memmove` may store a word twice, and so set a flag again that its waiter has
                // cleared.
                (Action::Put, Pattern::Run(8)) => copy::store(remote, local, 8),
                (Action::Put, Pattern::Run(4)) => copy::store(remote, local, 4),
                (Action::Put, Pattern::Run(2)) => copy::store(remote, local, 2),
                _ => copy::transfer(action, pattern, remote, local),
            }
        }
    }

    /// Puts the element that [`Self::element`] has found. An aligned word does not tear.
    #[inline(always)]
    pub unsafe fn store<T: Copy>(self, value: T) {
        let store = if is_word::<T>() { copy::store_word } else { copy::store };
        // SAFETY: the caller vouches for the remote side.
        unsafe { store(self.as_ptr(), (&raw const value).cast(), size_of::<T>()) }
    }

    /// Gets the element that [`Self::element`] has found, for which any bytes must be valid.
    #[inline(always)]
    pub unsafe fn load<T: Copy>(self) -> T {
        let mut value = MaybeUninit::<T>::uninit();
        // SAFETY: the caller vouches for the remote side, and the copy fills `value`.
        unsafe {
            let load = if is_word::<T>() { copy::load_word } else { copy::load };
            load(value.as_mut_ptr().cast(), self.as_ptr(), size_of::<T>());
            value.assume_init()
        }
    }

    /// Applies an atomic to a word from [`Self::for_atomic`], and gives its old bits.
    #[inline(always)]
    pub unsafe fn atomic(self, atomic: Atomic) -> u128 {
        // SAFETY: the caller vouches for the word.
        unsafe { atomic.apply(self.as_ptr()) }
    }
}
