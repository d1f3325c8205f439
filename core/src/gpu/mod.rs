//! The GPU, as the rest of the engine sees it.

use std::any::Any;
use std::sync::Arc;

use crate::memory::{Atomic, Mapping, Transfer};
use crate::{Error, ErrorKind, Result};

/// What another process of the node needs to map a [`DeviceMemory`].
pub(crate) type IpcHandle = [u8; 64];

/// This PE's card. Calls may come from any thread, and take effect in the order of issue.
pub(crate) enum Gpu {}

/// Memory on a card, this process's own or a peer's. Dropping it frees or unmaps it.
pub(crate) enum DeviceMemory {}

impl DeviceMemory {
    pub(crate) fn base(&self) -> *mut u8 {
        match *self {}
    }

    pub(crate) fn export(&self) -> Result<IpcHandle> {
        match *self {}
    }
}

impl Gpu {
    /// Refuses if this build has no GPU back end.
    pub(crate) fn check_built() -> Result<()> {
        Err(Error::new(
            ErrorKind::Gpu,
            "this build has no GPU support: enable symheap's feature `cuda` or `hip`",
        ))
    }

    /// Opens the card that the application has chosen or, failing that, the one for `seat`.
    pub(crate) fn open(_seat: usize) -> Result<Arc<Self>> {
        Err(Self::check_built().unwrap_err())
    }

    /// Registers `mapping` with the card until the result is dropped.
    pub(crate) fn pin(
        self: &Arc<Self>,
        _mapping: Arc<Mapping>,
    ) -> Result<Box<dyn Any + Send + Sync>> {
        match **self {}
    }

    pub(crate) fn allocate(self: &Arc<Self>, _len: usize) -> Result<DeviceMemory> {
        match **self {}
    }

    pub(crate) fn import(self: &Arc<Self>, _handle: &IpcHandle) -> Result<DeviceMemory> {
        match **self {}
    }

    /// Zeroes device memory, and waits for that.
    ///
    /// # Safety
    /// `at` must be valid for `len` bytes.
    pub(crate) unsafe fn zero(&self, _at: *mut u8, _len: usize) -> Result<()> {
        match *self {}
    }

    /// Carries out a transfer of which one side at least is device memory. Aligned runs of up to
    /// 8 bytes do not tear. An accumulate is complete on return: the caller holds the target's lock.
    ///
    /// # Safety
    /// Both sides must be valid for every block, until the transfer's completion.
    pub(crate) unsafe fn transfer(
        &self,
        _remote: *mut u8,
        _remote_on_device: bool,
        _transfer: Transfer,
    ) -> Result<()> {
        match *self {}
    }

    /// Applies an atomic of up to 8 bytes to device memory. With `fetch` it waits, and gives the
    /// old bits; without, it is complete by the next [`Self::quiet`].
    ///
    /// # Safety
    /// `word` must be valid for, and aligned to, the atomic's width.
    pub(crate) unsafe fn atomic(
        &self,
        _word: *mut u8,
        _atomic: Atomic,
        _fetch: bool,
    ) -> Result<u128> {
        match *self {}
    }

    /// Completes every call so far. It costs one load if none is outstanding.
    pub(crate) fn quiet(&self) -> Result<()> {
        match *self {}
    }
}
