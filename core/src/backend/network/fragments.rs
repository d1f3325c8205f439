//! Splits a transfer into fragments that each fit in a packet, and packs their local sides.

use super::NodeMemory;
use super::link::HEAD;
use super::wire::WORD;
use crate::memory::{Action, Completion, Dim, Grid, Local, Pattern, Place, Transfer, processor};

/// A run is split at multiples of this, and so between the elements of an accumulate.
const WIDEST_ELEMENT: usize = 16;

/// The bytes that a fragment takes up in a packet or its response, without the record's header.
#[inline]
pub(super) fn packed_len(pattern: Pattern) -> usize {
    match pattern {
        Pattern::Indexed { block, indices } => (block + WORD).saturating_mul(indices.len()),
        Pattern::Run(_) | Pattern::Grid(_) => pattern.bytes(),
    }
}

/// The bytes of a long transfer from `local` that had better go alone: its [`HEAD`] or none.
pub(super) fn head_len(action: Action, local: *mut u8) -> usize {
    let is_slow = action == Action::Put && local.addr() % 4096 <= 16 && processor::is_zen();
    if is_slow { HEAD } else { 0 }
}

/// Calls `emit` with the fragments of `transfer`, in order. None has a packed length above `most`,
/// except runs of at least `whole_from` bytes, which stay whole but for their [head](head_len).
pub(super) fn split(
    place: Place,
    transfer: Transfer,
    (most, whole_from): (usize, usize),
    emit: &mut dyn FnMut(Place, Transfer),
) {
    if packed_len(transfer.pattern) <= most {
        return emit(place, transfer);
    }
    let mut part = |remote: usize, local: isize, pattern: Pattern| {
        let local = Local { ptr: transfer.local.ptr.wrapping_offset(local), ..transfer.local };
        let part = Transfer { pattern, local: Local { addr: None, ..local }, ..transfer };
        split(place.skip(remote), part, (most, whole_from), emit);
    };
    match transfer.pattern {
        Pattern::Run(len) if len >= whole_from => {
            match head_len(transfer.action, transfer.local.ptr) {
                0 => emit(place, transfer),
                head => {
                    part(0, 0, Pattern::Run(head));
                    part(head, head.cast_signed(), Pattern::Run(len - head));
                }
            }
        }
        Pattern::Run(len) => {
            let step = most - most % WIDEST_ELEMENT;
            for at in (0..len).step_by(step) {
                part(at, at.cast_signed(), Pattern::Run(step.min(len - at)));
            }
        }
        Pattern::Indexed { block, .. } if block + WORD > most => {
            transfer.pattern.each_block(|remote, local| part(remote, local, Pattern::Run(block)));
        }
        Pattern::Indexed { block, indices } => {
            let step = most / (block + WORD);
            for (number, indices) in indices.chunks(step).enumerate() {
                part(0, (number * step * block).cast_signed(), Pattern::Indexed { block, indices });
            }
        }
        Pattern::Grid(grid) => {
            let (&outer, inner) = grid.dims().split_last().expect("a grid's pattern has gaps");
            let step = (most / (transfer.pattern.bytes() / outer.count)).max(1);
            for first in (0..outer.count).step_by(step) {
                let last = Dim { count: step.min(outer.count - first), ..outer };
                let slab = Grid::new(transfer.pattern.block(), inner.iter().copied().chain([last]));
                let slab = slab.expect("a part of a grid is a grid");
                part(first * outer.remote, first.cast_signed() * outer.local, slab.pattern());
            }
        }
    }
}

/// The origin's side of a fragment, and how its blocks lie there.
pub(super) struct LocalSide {
    ptr: *mut u8,
    on_device: bool,
    pub(super) len: usize,
    /// Pairs the local blocks with packed ones, unless they are packed as they are.
    grid: Option<Box<Grid>>,
}

// SAFETY: whoever issues an operation lends its buffer to any thread, until it is complete.
unsafe impl Send for LocalSide {}

impl LocalSide {
    #[inline]
    pub(super) fn of(local: Local, pattern: Pattern) -> Self {
        let grid = match pattern {
            Pattern::Run(_) | Pattern::Indexed { .. } => None,
            Pattern::Grid(grid) => {
                let dims = grid.dims().iter().scan(pattern.block(), |packed, &dim| {
                    Some(Dim { remote: std::mem::replace(packed, *packed * dim.count), ..dim })
                });
                Some(Grid::new(pattern.block(), dims).expect("a packed grid is no larger").into())
            }
        };
        Self { ptr: local.ptr, on_device: local.on_device, len: pattern.bytes(), grid }
    }

    /// Copies this side to `data` for a put, or from there for a get. On a GPU a get is complete
    /// by [`NodeMemory::complete_gpu`], but `data` is free on return.
    ///
    /// # Safety
    /// This side must be valid for its blocks, and `data` for its length.
    #[inline]
    pub(super) unsafe fn exchange(&self, node: &impl NodeMemory, action: Action, data: *const u8) {
        let transfer = Transfer {
            action,
            pattern: self.grid.as_deref().map_or(Pattern::Run(self.len), Grid::pattern),
            local: Local { ptr: self.ptr, on_device: self.on_device, addr: None },
            completion: Completion::Deferred,
        };
        // SAFETY: the caller vouches for both.
        node.expect(unsafe { node.pack(Local::private(data), transfer) });
    }
}
