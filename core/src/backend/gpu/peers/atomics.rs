//! Keeps each word of the GPU heaps in one atomicity domain.
//!
//! Where a link carries no atomics, a GPU's atomic on the memory behind it is a read and a write
//! that exclude only the same GPU's other atomics. That GPU is then a domain of its own. All that
//! have native atomics on some memory form domain 0.
//!
//! - **The processor and a GPU, on the pinned heap.** The processor applies the host's atomics until
//!   a stream or a kernel first does a read-modify-write in the word's group. That one closes every
//!   PE's [`AtomicGate`] for the group, and from then on each host hands those atomics to its GPU.
//! - **Two GPUs.** Before an atomic that writes, a stream, kernel or host marks its domain in the
//!   claims of the word's group, fences, and reads the other domains' marks. Of two that could lose
//!   an update, at least one sees the other, and is refused. Two hosts may go on, because they hold
//!   the target's lock. So may two atomic sets.
//!
//! `claim.hpp` is the kernels' side of both. Where all links have atomics, neither costs anything.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;

use super::Peers;
use crate::backend::gpu::GpuClient;
use crate::backend::gpu::device::StreamRef;
use crate::base::{Error, ErrorKind, Result};
use crate::memory::{Atomic, AtomicGate, AtomicOp, Place, SegmentId, word_group};

/// The heaps, as the shared structures number them.
pub(crate) const HEAPS: [SegmentId; 2] = [SegmentId::Device, SegmentId::Pinned];
const PINNED: usize = 1;

/// The bits of a claim's kind.
const READS: usize = 1;
const BY_HOST: usize = 2;

impl Peers {
    /// This PE's gate for the pinned heap, unless the processor and all GPUs are one domain.
    pub(crate) fn gate(&self) -> Option<&AtomicGate> {
        self.lacks_atomics[PINNED].then(|| &self.block(self.node.me).gate)
    }

    /// Whether GPUs of different domains reach the heap. The host's atomics then need the lock.
    pub(crate) fn has_many_domains(&self, heap: SegmentId) -> bool {
        self.lacks_atomics[usize::from(heap == SegmentId::Pinned)] && self.node.gpus.len() > 1
    }

    /// The bits of `HeapRecord::needs_claim`.
    pub(super) fn needs_claim(&self, heap: usize) -> u64 {
        u64::from(self.lacks_atomics[heap]) | u64::from(self.has_many_domains(HEAPS[heap])) << 1
    }

    /// Applies the host's atomic to `word`, which lies at `place`, by this PE's GPU. With `fetch` it
    /// gives the old bits. Without, on a device heap of one domain, it may return before it is done.
    ///
    /// # Safety
    /// `word` must be valid for, and aligned to, the atomic's width.
    pub(crate) unsafe fn host_atomic(
        &self,
        client: GpuClient,
        place: Place,
        word: *mut u8,
        atomic: Atomic,
        fetch: bool,
    ) -> Result<u128> {
        let is_pinned = place.segment == SegmentId::Pinned;
        if is_pinned {
            self.close_gates(word);
        }
        self.claim(place, word, atomic.op, BY_HOST)?;
        // The processor's next load of pinned memory, or the lock's next holder, must find it done.
        let waits = fetch || is_pinned || self.has_many_domains(place.segment);
        // SAFETY: the caller vouches for the word.
        unsafe { self.gpu.atomic(client, word, atomic, waits) }
    }

    /// Enqueues an atomic on `word`, which is the GPU's address for `place`. Its old bits go to
    /// `old`, unless that is null. A conflict of domains is an error of kind `Invalid`.
    ///
    /// # Safety
    /// Both addresses must be valid for the atomic's width until the stream has got that far.
    pub(crate) unsafe fn stream_atomic(
        &self,
        stream: StreamRef,
        (place, word): (Place, *mut u8),
        atomic: Atomic,
        old: *mut u8,
    ) -> Result<()> {
        self.claim(place, word, atomic.op, 0)?;
        let is_gated = place.segment == SegmentId::Pinned && self.lacks_atomics[PINNED];
        if is_gated && !matches!(atomic.op, AtomicOp::Fetch | AtomicOp::Set) {
            self.close_gates(word);
        }
        let by_kernel = is_gated || self.has_many_domains(place.segment);
        // SAFETY: the caller vouches for both addresses.
        unsafe { stream.atomic(word, atomic, old, by_kernel) }
    }

    fn close_gates(&self, word: *mut u8) {
        let gates = (0..self.node.world_pes.len()).map(|rank| &self.block(rank).gate);
        let group = word_group(word);
        self.gates_closed[group].call_once(|| AtomicGate::close_all(gates, group));
    }

    fn claim(&self, place: Place, word: *mut u8, op: AtomicOp, by: usize) -> Result<()> {
        if op == AtomicOp::Fetch || !self.has_many_domains(place.segment) {
            return Ok(());
        }
        let heap = usize::from(place.segment == SegmentId::Pinned);
        let target = self.node.world_pes.partition_point(|&pe| pe < place.pe);
        let claims = &self.block(target).claims[heap][word_group(word)];
        let domain = usize::from(self.node.domains[heap][target]);
        let kind = by | if op == AtomicOp::Set { 0 } else { READS };
        claims[domain][kind].store(1, Relaxed);
        // Pairs with the fence in every other claim: of two at once, one sees the other.
        fence(SeqCst);
        let conflicts = |other: usize, theirs: usize| {
            let can_lose = (kind | theirs) & READS != 0 && kind & theirs & BY_HOST == 0;
            other != domain && can_lose && claims[other][theirs].load(Relaxed) != 0
        };
        if (0..=self.node.gpus.len()).any(|other| (0..4).any(|theirs| conflicts(other, theirs))) {
            return Err(Error::new(ErrorKind::Invalid, conflict(heap, place.pe, place.offset)));
        }
        Ok(())
    }
}

/// Why an atomic at `offset` in the heap of world PE `pe` is refused.
pub(super) fn conflict(heap: usize, pe: usize, offset: usize) -> String {
    let remedy = match heap {
        PINNED => "use the device heap (SYMHEAP_HEAP=device)",
        _ => "update such a word from one GPU only, or from hosts only",
    };
    format!(
        "an atomic at byte {offset} of the {} of PE {pe} could lose updates: another GPU applies \
         atomics to that word or to one a multiple of 4096 bytes from it, and the link carries none; {remedy}",
        HEAPS[heap]
    )
}
