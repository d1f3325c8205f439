//! Memory that a card reaches: its own, a peer's, and pinned host memory.

use std::any::Any;
use std::sync::{Arc, Mutex};

use super::{Card, Gpu, lock};
use crate::memory::{Mapping, SharedFile};
use crate::{Error, Result};

/// What another process of the node needs to map a [`DeviceMemory`].
pub(crate) type IpcHandle = [u8; 64];

/// An allocation of another size gets small pages, and runs up to four times slower.
const LARGE_PAGE: usize = 2 << 20;

/// Memory on a card, this process's own or a peer's. Dropping it frees or unmaps it.
pub(crate) struct DeviceMemory {
    gpu: Arc<Gpu>,
    base: *mut u8,
    own: bool,
}

// SAFETY: it hands out an address only, and the runtime takes calls from any thread.
unsafe impl Send for DeviceMemory {}
// SAFETY: as for `Send`.
unsafe impl Sync for DeviceMemory {}

impl DeviceMemory {
    pub(crate) fn base(&self) -> *mut u8 {
        self.base
    }

    pub(crate) fn export(&self) -> Result<IpcHandle> {
        // SAFETY: `base` is that of a live allocation.
        unsafe { self.gpu.card.runtime.export(self.base) }
    }
}

impl Drop for DeviceMemory {
    fn drop(&mut self) {
        let runtime = &self.gpu.card.runtime;
        _ = self.gpu.quiet();
        // SAFETY: the memory is this value's own, and no work on it is left.
        _ = unsafe { if self.own { runtime.free(self.base) } else { runtime.close(self.base) } };
    }
}

/// Host memory that is registered with the card.
pub(super) struct Pinned {
    card: Arc<Card>,
    mapping: Arc<Mapping>,
    /// What to add to a host address to get the card's.
    shift: isize,
}

/// The start, length and shift of each [`Pinned`].
#[derive(Default)]
pub(super) struct Pins(Mutex<Vec<(usize, usize, isize)>>);

impl Pins {
    /// The card's address for host memory that the engine has pinned.
    pub(super) fn on_card(&self, ptr: *mut u8) -> Option<*mut u8> {
        let pins = lock(&self.0);
        let pin = pins.iter().find(|(start, len, _)| ptr.addr().wrapping_sub(*start) < *len)?;
        Some(ptr.wrapping_offset(pin.2))
    }
}

impl Pinned {
    pub(super) fn new(card: &Arc<Card>, mapping: Arc<Mapping>) -> Result<Self> {
        let (base, len) = (mapping.base(), mapping.len());
        // SAFETY: the mapping lives until it is unregistered.
        let on_card = unsafe { card.runtime.register(base, len) }
            .map_err(|cause| refused(format!("pin {len} bytes of host memory"), &cause))?;
        let shift = on_card.addr().wrapping_sub(base.addr()).cast_signed();
        lock(&card.pins.0).push((base.addr(), len, shift));
        Ok(Self { card: card.clone(), mapping, shift })
    }

    /// `len` zeroes of this process's own.
    pub(super) fn create(card: &Arc<Card>, name: &str, len: usize) -> Result<Self> {
        Self::new(card, Arc::new(SharedFile::create(name, len)?.map(LARGE_PAGE)?))
    }

    pub(super) fn on_host(&self, offset: usize) -> *mut u8 {
        self.mapping.base().wrapping_add(offset)
    }

    pub(super) fn on_card(&self, offset: usize) -> *mut u8 {
        self.on_host(offset).wrapping_offset(self.shift)
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        let base = self.mapping.base();
        lock(&self.card.pins.0).retain(|pin| pin.0 != base.addr());
        // SAFETY: `new` registered it.
        _ = unsafe { self.card.runtime.unregister(base) };
    }
}

fn refused(action: String, cause: &Error) -> Error {
    Error::new(
        cause.kind(),
        format!("cannot {action} (SYMHEAP_HEAP_SIZE sets a heap's size): {cause}"),
    )
}

impl Gpu {
    /// Registers `mapping` with the card until the result is dropped.
    pub(crate) fn pin(
        self: &Arc<Self>,
        mapping: Arc<Mapping>,
    ) -> Result<Box<dyn Any + Send + Sync>> {
        Ok(Box::new(Pinned::new(&self.card, mapping)?))
    }

    pub(crate) fn allocate(self: &Arc<Self>, len: usize) -> Result<DeviceMemory> {
        // Loading code later could wait for a stream that waits for a peer.
        self.card.kernels()?;
        self.reserve(len)
    }

    /// Memory that no kernel of the engine works on.
    pub(super) fn reserve(self: &Arc<Self>, len: usize) -> Result<DeviceMemory> {
        let rounded = len.max(1).checked_next_multiple_of(LARGE_PAGE).unwrap_or(len);
        let base = (self.card.runtime.allocate(rounded))
            .map_err(|cause| refused(format!("allocate {len} bytes of device memory"), &cause))?;
        Ok(DeviceMemory { gpu: self.clone(), base, own: true })
    }

    pub(crate) fn import(self: &Arc<Self>, handle: &IpcHandle) -> Result<DeviceMemory> {
        let base = self.card.runtime.import(handle).map_err(|cause| {
            let remedy =
                "its card must be visible here and have peer access, or use the pinned heap";
            Error::new(
                cause.kind(),
                format!("cannot map a peer's device memory ({remedy}): {cause}"),
            )
        })?;
        Ok(DeviceMemory { gpu: self.clone(), base, own: false })
    }
}
