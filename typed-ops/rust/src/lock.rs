//! A lock for all PEs. It owns one symmetric word, on which the engine runs a ticket lock, and it is
//! released when its guard is dropped.

use std::fmt;

use crate::misuse::OrPanic;
use crate::{AllocOptions, HeapKind, Result, Sym, World};

/// A lock for all PEs and their threads, served first come, first served. At most 65,535 may wait
/// at once. [`World::alloc_lock`] makes one.
///
/// ```
/// # symheap::run(|world| {
/// let (lock, total) = (world.alloc_lock()?, world.alloc::<u32>(1)?);
/// {
///     let _held = lock.lock();
///     world.p(total.at(0), world.g(total.at(0), 0) + 1, 0);
/// }
/// world.barrier_all();
/// assert_eq!(world.g(total.at(0), 0), world.n_pes() as u32);
/// # Ok(()) }).unwrap();
/// ```
pub struct Lock {
    world: World,
    word: Sym<u64>,
}

/// Holds a [`Lock`]. Dropping it completes this PE's operations, so that the next holder sees them,
/// and passes the lock on.
#[must_use = "the lock is released when the guard is dropped"]
#[derive(Debug)]
#[doc(alias = "shmem_clear_lock")]
pub struct LockGuard<'a>(&'a Lock);

impl Lock {
    #[track_caller]
    pub(crate) fn new(world: &World) -> Result<Self> {
        let word = world.alloc_with(1, AllocOptions::new().heap(HeapKind::Host))?;
        Ok(Self { world: world.clone(), word })
    }

    /// Waits for the lock. One-sided. It is not re-entrant.
    #[doc(alias = "shmem_set_lock")]
    #[track_caller]
    pub fn lock(&self) -> LockGuard<'_> {
        self.engine("lock").acquire().or_panic(self.world.job());
        LockGuard(self)
    }

    /// Takes the lock if nobody holds or awaits it. One-sided.
    #[doc(alias = "shmem_test_lock")]
    #[track_caller]
    pub fn try_lock(&self) -> Option<LockGuard<'_>> {
        self.engine("try_lock").try_acquire().or_panic(self.world.job()).then(|| LockGuard(self))
    }

    fn engine(&self, call: &'static str) -> symheap_core::ops::TicketLock<'_> {
        symheap_core::ops::TicketLock::in_block(&self.world.context, call, &self.word.block)
    }
}

impl Drop for LockGuard<'_> {
    fn drop(&mut self) {
        if !self.0.world.job().is_finished() {
            self.0.engine("unlock").release().or_panic(self.0.world.job());
        }
    }
}

impl fmt::Debug for Lock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lock").finish_non_exhaustive()
    }
}
