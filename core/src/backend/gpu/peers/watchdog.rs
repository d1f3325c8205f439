//! A thread that reports what goes wrong on the GPU, where no call of the host is there to see it.
//!
//! A kernel that makes a mistake writes it to its PE's control block and waits to be ended. It
//! cannot print: on AMD that needs a link with atomics, and a trap there aborts the process at once.
//! Streams whose collectives do not match wait too. A C program meanwhile sits in the vendor's own
//! synchronisation, so this thread looks for both.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use super::Peers;
use crate::base::{Error, Result, lock};

const INTERVAL: Duration = Duration::from_millis(100);

/// What to watch. The thread holds the lock while it looks.
#[derive(Default)]
pub(super) struct Watchdog(Arc<Mutex<Weak<Peers>>>);

impl Peers {
    /// Starts the thread, which passes the first failure's message to `report`.
    pub(crate) fn start_watchdog(
        self: &Arc<Self>,
        report: impl FnOnce(&str) + Send + 'static,
    ) -> Result<()> {
        let watched = self.watchdog.0.clone();
        *lock(&watched) = Arc::downgrade(self);
        let watch = move || loop {
            std::thread::sleep(INTERVAL);
            let watched = lock(&watched);
            let Some(peers) = watched.upgrade() else { return };
            if let Some(message) = peers.find_mistake().or_else(|| peers.find_mismatch()) {
                return report(&message);
            }
        };
        let started = std::thread::Builder::new().name("symheap-gpu".into()).spawn(watch);
        started.map(drop).map_err(|cause| Error::system("start a thread", cause))
    }

    /// Ends the thread's use of the GPU. Gives the message of a mistake that it has not yet seen.
    pub(crate) fn stop_watchdog(&self) -> Option<String> {
        *lock(&self.watchdog.0) = Weak::new();
        self.find_mistake()
    }
}
