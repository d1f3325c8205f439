//! Operations on the memory of this node, whichever PE asked for them. This is where the processor or
//! the GPU is chosen to carry one out.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use super::gpu::{GpuProxy, ProxyStarter};
use crate::backend::gpu::GpuClient::{self, Network, Program};
use crate::backend::gpu::{LocalGpu, Peers, StreamTracker, TeamTable};
use crate::backend::network::NodeMemory;
use crate::base::scalar::{Operator, Scalar};
use crate::base::{Result, error};
use crate::memory::{
    Action, Atomic, AtomicOp, Local, Pattern, Place, SegmentId, Transfer, accumulate_around,
    accumulate_word, copy,
};
use crate::node::Node;

/// A [`Node`] with this PE's share of the GPU back end. The progress thread serves requests on it.
pub(crate) struct LocalNode {
    node: Node,
    pub(crate) gpu: OnceLock<Arc<LocalGpu>>,
    pub(crate) gpu_peers: OnceLock<Arc<Peers>>,
    /// These two are for a job on several nodes. The proxy starts when the GPUs are connected.
    pub(crate) start_gpu_proxy: OnceLock<ProxyStarter>,
    pub(crate) gpu_proxy: OnceLock<Arc<dyn GpuProxy>>,
    pub(crate) gpu_teams: Arc<TeamTable>,
    pub(crate) gpu_streams: Arc<StreamTracker>,
}

impl Deref for LocalNode {
    type Target = Node;

    #[inline(always)]
    fn deref(&self) -> &Node {
        &self.node
    }
}

impl NodeMemory for LocalNode {
    #[inline]
    unsafe fn serve_transfer(&self, place: Place, transfer: Transfer) -> Result<()> {
        // SAFETY: the contract is the same.
        unsafe { self.transfer(Network, place, transfer) }
    }

    /// In the arena it excludes accumulates.
    #[inline(always)]
    fn serve_atomic(&self, place: Place, atomic: Atomic, fetch: bool) -> Result<u128> {
        let lock = || self.lock_accumulates(place, atomic.scalar.size());
        let _guard = (place.segment == SegmentId::Arena).then(lock);
        self.atomic_with(Network, place, atomic, fetch, lock)
    }

    #[inline]
    unsafe fn pack(&self, packet: Local, transfer: Transfer) -> Result<()> {
        // SAFETY: the contract is the same.
        unsafe { self.apply(Network, packet, transfer) }
    }

    #[inline]
    fn complete_gpu(&self) {
        if let Some(gpu) = self.gpu.get() {
            self.expect(gpu.quiet());
        }
    }
}

impl LocalNode {
    pub(crate) fn new(node: Node) -> Self {
        let (gpu, gpu_peers, start_gpu_proxy, gpu_proxy, gpu_teams, gpu_streams) =
            Default::default();
        Self { node, gpu, gpu_peers, start_gpu_proxy, gpu_proxy, gpu_teams, gpu_streams }
    }

    /// Carries out a transfer on a PE of this node.
    ///
    /// # Safety
    /// The local side must be valid for every block.
    #[inline]
    pub(crate) unsafe fn transfer(
        &self,
        client: GpuClient,
        place: Place,
        transfer: Transfer,
    ) -> Result<()> {
        let remote = self.resolve(place, transfer.pattern.remote_span())?;
        // SAFETY: `resolve` has checked the remote side, and the caller vouches for the local one.
        unsafe {
            match transfer.action {
                Action::Accumulate { scalar, scale } => {
                    self.accumulate(client, place, remote, (scalar, scale), transfer)
                }
                Action::Combine(scalar, _) => {
                    self.resolve_word(place, scalar.size())?;
                    let is_words = matches!(transfer.pattern, Pattern::Indexed { block, .. } if block == scalar.size());
                    if !is_words || place.segment != SegmentId::Arena || transfer.local.on_device {
                        return Err(error!(
                            Invalid,
                            "a request for a list of atomics is not for words of the arena"
                        ));
                    }
                    let _guard = self.lock_accumulates(place, transfer.pattern.remote_span());
                    self.apply(client, remote, transfer)
                }
                Action::Put | Action::Get => self.apply(client, remote, transfer),
            }
        }
    }

    /// Carries out a transfer between two buffers of this process.
    ///
    /// # Safety
    /// Both sides must be valid for every block, until the transfer's completion.
    #[inline]
    pub(crate) unsafe fn apply(
        &self,
        client: GpuClient,
        remote: Local,
        transfer: Transfer,
    ) -> Result<()> {
        let Transfer { action, pattern, local, .. } = transfer;
        // SAFETY: the caller vouches for both sides.
        unsafe {
            if pattern.bytes() == 0 {
            } else if remote.on_device || local.on_device {
                self.open_gpu()?.transfer(client, remote.ptr, remote.on_device, transfer)?;
            } else {
                copy::untorn(action, pattern, remote.ptr, local.ptr);
            }
        }
        Ok(())
    }

    /// Carries out `transfer`, which adds `operand` times its local side to `place`.
    ///
    /// # Safety
    /// `remote` must be where `place` lies, and both sides valid for every block.
    unsafe fn accumulate(
        &self,
        client: GpuClient,
        place: Place,
        remote: Local,
        operand: (Scalar, u128),
        transfer: Transfer,
    ) -> Result<()> {
        let Transfer { pattern, local, .. } = transfer;
        let guard = self.lock_accumulates(place, pattern.remote_span());
        let on_host = !remote.on_device && !local.on_device;
        let (first, span) = (remote.ptr.addr(), pattern.remote_span());
        let ((scalar, scale), len) = (operand, pattern.bytes());
        let is_word = || len == scalar.size() && len <= 8 && (first + span) % len == 0;
        // SAFETY: the caller vouches for both sides.
        unsafe {
            if matches!(place.segment, SegmentId::Pinned | SegmentId::Device) && is_word() {
                // It must go the same way as the word's other atomics, to be in their domain.
                let mut value = 0_u128;
                self.copy(Local::private(&raw mut value), local, len);
                let value = scalar.combine(Operator::Product, scale, value);
                let add = Atomic::new(AtomicOp::Combine(Operator::Sum), scalar, value);
                return self
                    .atomic_with(client, place.skip(span - len), add, true, || ())
                    .map(drop);
            }
            // One element costs little as an atomic, which then excludes every other atomic.
            let is_single = on_host && pattern.bytes() == operand.0.size();
            if is_single
                && accumulate_word(operand, remote.ptr.add(span - pattern.bytes()), local.ptr)
            {
                return Ok(());
            }
            let (offsets, has_list) =
                (place.offset..place.offset + span, on_host && place.segment == SegmentId::Arena);
            let mut words = if has_list { guard.listed_in(offsets.clone()) } else { Vec::new() };
            let _guard = guard.narrow(offsets, len);
            if !words.is_empty() {
                words.iter_mut().for_each(|at| *at = (*at + first).wrapping_sub(place.offset));
                accumulate_around(&words, operand, pattern, remote.ptr, local.ptr);
                return Ok(());
            }
            self.apply(client, remote, transfer)
        }
    }

    /// Gives the word's old bits if `fetch`; otherwise it is complete by [`Self::complete_gpu`].
    pub(crate) fn atomic(&self, place: Place, atomic: Atomic, fetch: bool) -> Result<u128> {
        self.atomic_with(Program, place, atomic, fetch, || {
            self.lock_accumulates(place, atomic.scalar.size())
        })
    }

    /// [`Self::atomic`], which calls `lock` if it needs the target's accumulate lock.
    #[inline(always)]
    fn atomic_with<G>(
        &self,
        client: GpuClient,
        place: Place,
        atomic: Atomic,
        fetch: bool,
        lock: impl FnOnce() -> G,
    ) -> Result<u128> {
        let width = atomic.scalar.size();
        let word = self.resolve_word(place, width)?;
        let writes = atomic.op != AtomicOp::Fetch;
        let gate = self.region(place.segment).and_then(|region| region.gate());
        // SAFETY: the word has just been checked.
        let by_processor = || unsafe { atomic.apply(word.ptr) };
        // No GPU has atomics of more than 8 bytes.
        let old = match gate.filter(|_| writes && width <= 8) {
            Some(gate) => gate.pass(word.ptr, by_processor),
            None => (!word.on_device).then(by_processor),
        };
        if let Some(old) = old {
            return Ok(old);
        }
        let peers = self.gpu_peers.get().expect("a job with a GPU heap has connected its GPUs");
        // Hosts whose GPUs' atomics do not exclude each other take turns.
        let needs_lock = writes && peers.has_many_domains(place.segment);
        let _guard = needs_lock.then(lock);
        // SAFETY: as above.
        unsafe { peers.host_atomic(client, place, word.ptr, atomic, fetch) }
    }

    /// Copies between any two buffers of this process, and waits for that.
    ///
    /// # Safety
    /// Both must be valid for `len` bytes.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) unsafe fn copy(&self, to: Local, from: Local, len: usize) {
        if to.ptr == from.ptr {
            return;
        }
        // SAFETY: the caller vouches for both.
        unsafe {
            if to.on_device || from.on_device {
                self.copy_by_gpu((to.ptr, to.on_device), (from.ptr, from.on_device), len);
            } else {
                copy::bytes(to.ptr, from.ptr, len);
            }
        }
    }

    /// The sides come in registers. To lay a [`Local`] out in memory would hold up the host's short copies.
    #[cold]
    #[inline(never)]
    unsafe fn copy_by_gpu(&self, to: (*mut u8, bool), from: (*mut u8, bool), len: usize) {
        let local = |(ptr, on_device)| Local { ptr, on_device, addr: None };
        let put = Transfer::run(Action::Put, local(from), len);
        // SAFETY: the caller vouches for both.
        self.expect(unsafe { self.apply(Program, local(to), put) });
        self.complete_gpu();
    }
}
