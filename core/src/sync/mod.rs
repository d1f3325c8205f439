//! Synchronisation: how to wait, how the PEs of a node meet, locks, and waits on symmetric words.

mod backoff;
mod lock;
mod meeting;
mod ticket;
mod wait;

/// The atomics of the protocols, which the model checker swaps for its own.
use std::sync::atomic;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use backoff::{Backoff, Pace};
pub use lock::Lock;
pub(crate) use meeting::{Circle, Mailbox, Meeting};
pub use wait::{Goal, WaitSet};

/// Bytes that fit in one post of a meeting. The first 48 share a cache line with its header.
pub(crate) const PAYLOAD: usize = 496;

/// The data of a post, aligned for any element.
#[repr(C, align(16))]
pub(crate) struct Payload([u8; PAYLOAD]);

/// Locks `mutex` whether or not it is poisoned: a refused call panics, and changes nothing.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
