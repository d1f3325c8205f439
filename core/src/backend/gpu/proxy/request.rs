//! A kernel's request to the proxy, as `proxy.hpp` encodes it.
//!
//! It has four words. The top bit of each says that the word has been written, so a request without a payload
//! needs no fence. The second word is an address, and the last two are operands. The first has these fields:
//!
//! | Bits | Field |
//! |---|---|
//! | 0 to 3 | The command |
//! | 4 | Whether it fetches, or is a get |
//! | 5 | Whether an atomic follows a fence, or the kernel waits for a transfer |
//! | 6, 7 | The top bits of the operands |
//! | 8 to 11, 12 to 19 | The elements' kind and width |
//! | 20 to 23, 24 to 31 | The operator, and which atomic or collective it is |
//! | 32 to 62 | The world PE, or the slot of a collective's team |

use crate::backend::gpu::device::layout::LONGEST_PAYLOAD;
use crate::backend::gpu::peers::HEAPS;
use crate::base::scalar::{Kind, Operator, Scalar};
use crate::memory::{Action, Atomic, AtomicOp, SegmentId};

pub(super) const IS_WRITTEN: u64 = 1 << 63;
const SLOT_BYTES: usize = 32;

/// A place in one of the GPU's heaps, on any PE.
#[derive(Clone, Copy)]
pub(crate) struct HeapAddress {
    pub(crate) heap: SegmentId,
    pub(crate) offset: usize,
}

impl HeapAddress {
    fn decode(word: u64) -> Self {
        Self { heap: HEAPS[(word >> 62 & 1) as usize], offset: (word % (1 << 62)) as usize }
    }
}

/// The kernel's side of a transfer.
#[derive(Clone, Copy)]
pub(crate) enum KernelBuffer {
    /// In the queue, at this address of the host. A put's is valid until the reader next frees slots, and a
    /// get's until the request is complete.
    Payload(*mut u8),
    Heap {
        at: HeapAddress,
        is_awaited: bool,
    },
}

pub(crate) enum KernelRequest {
    Store {
        pe: usize,
        at: HeapAddress,
        width: usize,
        value: u64,
    },
    /// The old bits go to `old`, if the kernel waits for them.
    Atomic {
        pe: usize,
        at: HeapAddress,
        atomic: Atomic,
        is_fenced: bool,
        old: Option<*mut u8>,
    },
    Transfer {
        pe: usize,
        at: HeapAddress,
        action: Action,
        len: usize,
        local: KernelBuffer,
    },
    Fence,
    Quiet,
    Collective(KernelCollective),
}

#[derive(Clone, Copy)]
pub(crate) enum ProxyCollective {
    /// A barrier whose members must have the same tag.
    Barrier(u64),
    /// Such a barrier, at which this member shows two words, and wants those of the member `other`.
    Exchange {
        tag: u64,
        other: usize,
        words: [u64; 2],
    },
    Broadcast {
        root: usize,
    },
    Fcollect,
    Alltoall,
    Reduce(Scalar, Operator),
    Scan {
        scalar: Scalar,
        operator: Operator,
        inclusive: bool,
    },
}

#[derive(Clone, Copy)]
pub(crate) struct KernelCollective {
    pub(crate) slot: usize,
    pub(crate) collective: ProxyCollective,
    /// The destination and the source, and their parts' `count` elements of `size` bytes.
    pub(crate) buffers: [HeapAddress; 2],
    pub(crate) count: usize,
    pub(crate) size: usize,
}

impl KernelRequest {
    /// Gives the request and the slots that it takes, or `None` if the words make no sense.
    /// `payload` is the address of the next slot. `arguments` gives the word of that name for a team's slot.
    pub(super) fn decode(
        words: [u64; 4],
        payload: *mut u8,
        arguments: impl FnOnce(usize) -> Option<u64>,
    ) -> Option<(Self, usize)> {
        let field = |first: u32, bits: u32| (words[0] >> first) as usize % (1 << bits);
        let [first, second] = [0, 1]
            .map(|i| words[2 + i] % IS_WRITTEN + (field(6 + i as u32, 1) as u64) * IS_WRITTEN);
        let (pe, at, len) = (field(32, 31), HeapAddress::decode(words[1]), first as usize);
        let scalar = || {
            let scalar = Scalar { kind: *Kind::ALL.get(field(8, 4))?, width: field(12, 8) as u8 };
            let scalar =
                if scalar.kind == Kind::Opaque { Scalar::unsigned(scalar.width) } else { scalar };
            Scalar::ALL.contains(&scalar).then_some(scalar)
        };
        let operator = || Operator::ALL.get(field(20, 4)).copied();
        Some(match field(0, 4) {
            0 => (
                Self::Store {
                    pe,
                    at,
                    width: [1, 2, 4, 8].into_iter().find(|&it| it == field(12, 8))?,
                    value: first,
                },
                1,
            ),
            1 => {
                use AtomicOp::*;
                let op =
                    *[Fetch, Set, Swap, CompareSwap, Combine(operator()?)].get(field(24, 8))?;
                let atomic =
                    Atomic { op, scalar: scalar()?, value: first.into(), compare: second.into() };
                let old = (field(4, 1) == 1).then_some(payload);
                (Self::Atomic { pe, at, atomic, is_fenced: field(5, 1) == 1, old }, 1 + field(4, 1))
            }
            command @ (2 | 3) => {
                let (action, skew) = ([Action::Put, Action::Get][field(4, 1)], second as usize);
                let (local, slots) = match command {
                    3 => (
                        KernelBuffer::Heap {
                            at: HeapAddress::decode(second),
                            is_awaited: field(5, 1) == 1,
                        },
                        0,
                    ),
                    _ if len > LONGEST_PAYLOAD || skew >= 16 => return None,
                    _ => (
                        KernelBuffer::Payload(payload.wrapping_add(skew)),
                        (skew + len).div_ceil(SLOT_BYTES),
                    ),
                };
                (Self::Transfer { pe, at, action, len, local }, 1 + slots)
            }
            4 => (Self::Fence, 1),
            5 => (Self::Quiet, 1),
            6 => {
                let [a, b]: [u32; 2] = bytemuck::cast(arguments(pe)?);
                let (tag, size, member) = (a.into(), a as usize, b as usize);
                let collective = match field(24, 8) {
                    0 => ProxyCollective::Barrier(tag),
                    1 => ProxyCollective::Exchange { tag, other: member, words: [first, second] },
                    2 => ProxyCollective::Broadcast { root: member },
                    3 => ProxyCollective::Fcollect,
                    4 => ProxyCollective::Alltoall,
                    5 => ProxyCollective::Reduce(scalar()?, operator()?),
                    number => ProxyCollective::Scan {
                        scalar: scalar()?,
                        operator: operator()?,
                        inclusive: number == 6,
                    },
                };
                let (buffers, count) = ([at, HeapAddress::decode(first)], second as usize);
                (
                    Self::Collective(KernelCollective {
                        slot: pe,
                        collective,
                        buffers,
                        count,
                        size,
                    }),
                    1,
                )
            }
            _ => return None,
        })
    }

    /// Whether the kernel waits for its completion.
    pub(crate) fn is_awaited(&self) -> bool {
        self.has_reply()
            || matches!(
                self,
                Self::Quiet
                    | Self::Collective(_)
                    | Self::Transfer { local: KernelBuffer::Heap { is_awaited: true, .. }, .. }
            )
    }

    /// Whether the kernel waits for an answer in the payload, and gives the slots back afterwards.
    pub(super) fn has_reply(&self) -> bool {
        matches!(
            self,
            Self::Atomic { old: Some(_), .. }
                | Self::Transfer { action: Action::Get, local: KernelBuffer::Payload(_), .. }
        )
    }
}
