//! One GPU, and the work that can be enqueued on any of its streams.
//!
//! A [`Device`] holds the driver, the loaded modules and the list of pinned memory. A [`StreamRef`]
//! enqueues copies, atomics and waits, as calls of the driver or as built-in kernels, and never
//! waits for them. [`layout`] has every structure that both the host and the GPU read.

mod compile;
pub(super) mod kernels;
pub(super) mod layout;
mod pinned;
mod stream;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

pub use kernels::HEADERS;
pub(super) use pinned::{LARGE_PAGE, PinnedMemory, refused};
pub(crate) use stream::{DeviceTransfer, StreamRef};
pub(super) use stream::{Side, Spacing, as_write};

use super::api::{self, Capabilities, Driver, RawHandle};
use crate::base::Result;

/// What all streams of this PE's GPU share.
pub(super) struct Device {
    pub(super) driver: Box<dyn Driver>,
    pub(super) can: Capabilities,
    pub(super) pins: pinned::Pins,
    /// Whether another PE uses this GPU. Their kernels then take turns, in time slices of a
    /// hundred microseconds or more, so some operations choose a way that needs no kernel.
    pub(super) is_shared: AtomicBool,
    /// Whether another PE of the node uses another GPU.
    pub(super) has_peer_gpus: AtomicBool,
    kernels: OnceLock<Result<kernels::BuiltinKernels>>,
    modules: compile::Modules,
}

impl Device {
    pub(super) fn open(local_rank: usize) -> Result<Arc<Self>> {
        let driver = api::open(local_rank)?;
        let (pins, is_shared, has_peer_gpus, kernels, modules) = Default::default();
        let can = driver.capabilities();
        Ok(Arc::new(Self { driver, can, pins, is_shared, has_peer_gpus, kernels, modules }))
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        // SAFETY: whatever could launch a kernel holds the device.
        unsafe { self.modules.unload(&*self.driver) };
    }
}

/// A point in a stream. It can outlive the stream.
pub(super) struct Event {
    device: Arc<Device>,
    raw: RawHandle,
}

impl Event {
    /// An event at the end of what `stream` now holds.
    pub(super) fn after(stream: StreamRef) -> Result<Self> {
        let event =
            Self { device: stream.device.clone(), raw: stream.device.driver.create_event()? };
        event.record(stream).map(|()| event)
    }

    /// Moves the event to the end of what `stream` now holds.
    pub(super) fn record(&self, stream: StreamRef) -> Result<()> {
        // SAFETY: the event is this value's own, and the stream is live.
        unsafe { self.device.driver.record_event(stream.raw, self.raw) }
    }

    /// Has `stream` wait for the event.
    pub(super) fn hold(&self, stream: StreamRef) -> Result<()> {
        // SAFETY: as in `record`.
        unsafe { self.device.driver.wait_event(stream.raw, self.raw) }
    }

    pub(super) fn is_complete(&self) -> Result<bool> {
        // SAFETY: the event is this value's own.
        unsafe { self.device.driver.is_complete(self.raw) }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is this value's own.
        _ = unsafe { self.device.driver.destroy_event(self.raw) };
    }
}

/// A stream of the engine's own. Dropping it waits for its work.
pub(super) struct EngineStream {
    pub(super) device: Arc<Device>,
    raw: RawHandle,
}

impl EngineStream {
    pub(super) fn new(device: &Arc<Device>) -> Result<Self> {
        Ok(Self { device: device.clone(), raw: device.driver.create_stream(true)? })
    }

    pub(super) fn get(&self) -> StreamRef<'_> {
        // SAFETY: the stream lives as long as this value.
        unsafe { StreamRef::new(&self.device, self.raw) }
    }

    /// Spins until `look` finds what the stream's work writes to the host, or that work fails.
    ///
    /// Only a long wait asks the driver about failures. Under compute-sanitizer, a question that finds
    /// the stream idle can wait for the program's streams, which may be waiting for this thread.
    pub(super) fn poll<T>(&self, mut look: impl FnMut() -> Result<Option<T>>) -> Result<T> {
        /// Looks, of some tens of nanoseconds each, between two yields.
        const LOOKS: usize = 2048;
        const LONG: Duration = Duration::from_millis(250);
        let mut since = None;
        loop {
            for _ in 0..LOOKS {
                if let Some(found) = look()? {
                    return Ok(found);
                }
                std::hint::spin_loop();
            }
            if since.get_or_insert_with(Instant::now).elapsed() > LONG {
                self.get().is_idle()?;
                since = None;
            }
            std::thread::yield_now();
        }
    }
}

impl Drop for EngineStream {
    fn drop(&mut self) {
        // SAFETY: the stream is this value's own.
        unsafe {
            _ = self.device.driver.synchronize(self.raw);
            _ = self.device.driver.destroy_stream(self.raw);
        }
    }
}
