//! Notices when an allocation asks for no bytes on some PEs only.
//!
//! In OpenSHMEM such a call returns null without synchronising with the other PEs. Its PE's next allocation
//! then pairs up with the call that the others are still in, and so on, until the others have in
//! turn asked for no bytes. Every pairing on the way is wrong.
//!
//! So each PE counts its empty requests since the world's last collective of another kind, and each
//! allocation tells it the highest count. A PE that was behind in an allocation, and then catches
//! up, has been out of step. An extra empty request that no other PE follows is harmless.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// The program orders its calls of collectives on the world, and so the uses of these words.
#[derive(Default)]
pub(super) struct EmptyRequests {
    own: AtomicU64,
    /// The highest count of any PE in the latest allocation.
    highest: AtomicU64,
    /// The world's count of collectives when the heap was last used.
    calls: AtomicU64,
}

impl EmptyRequests {
    /// Comes before a call of the heap, with the world's count of collectives. Gives this PE's
    /// count of empty requests.
    #[inline]
    pub(super) fn resume(&self, calls: u64) -> u64 {
        if self.calls.load(Relaxed) != calls {
            self.own.store(0, Relaxed);
            self.highest.store(0, Relaxed);
            self.pause(calls);
        }
        self.own.load(Relaxed)
    }

    /// Comes after a call of the heap, so that its own collectives do not reset the counts.
    #[inline]
    pub(super) fn pause(&self, calls: u64) {
        self.calls.store(calls, Relaxed);
    }

    #[inline]
    pub(super) fn set_highest(&self, count: u64) {
        self.highest.store(count, Relaxed);
    }

    /// Counts an empty request. Says whether this PE has been out of step with another.
    pub(super) fn add(&self, calls: u64) -> bool {
        let own = self.resume(calls) + 1;
        self.own.store(own, Relaxed);
        own == self.highest.load(Relaxed)
    }
}
