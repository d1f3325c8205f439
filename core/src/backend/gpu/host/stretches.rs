//! Packs and unpacks the host's end of a transfer, which passes through pinned memory a chunk at a time.

use std::ops::Range;

use crate::backend::gpu::device::{Side, Spacing};
use crate::base::Result;
use crate::memory::{Action, Dim, Grid, Pattern, copy};

/// Evenly spaced blocks of host memory, or a part of one block, within one chunk.
pub(super) struct Stretch {
    at: *mut u8,
    blocks: usize,
    stride: isize,
    /// Its place in the transfer.
    pub(super) bytes: Range<usize>,
}

impl Stretch {
    /// Carries out `action` with the stretch as the remote side, and `packed` as the local one.
    ///
    /// # Safety
    /// Both must be valid. Only a put or a get may have a negative stride.
    #[inline]
    pub(super) unsafe fn copy(&self, action: Action, packed: *mut u8) {
        let (&Self { at, blocks: count, stride, .. }, len) = (self, self.bytes.len());
        if count == 1 {
            // SAFETY: the caller vouches for both.
            return unsafe { copy::untorn(action, Pattern::Run(len), at, packed) };
        }
        let block = len / count;
        let (action, dim, remote, local) = match usize::try_from(stride) {
            Ok(remote) => (action, Dim { count, remote, local: block.cast_signed() }, at, packed),
            Err(_) => {
                let reverse = if action == Action::Get { Action::Put } else { Action::Get };
                (reverse, Dim { count, remote: block, local: stride }, packed, at)
            }
        };
        let grid = Grid::new(block, [dim].into_iter()).expect("a row of a grid is a grid");
        // SAFETY: as above.
        unsafe { copy::transfer(action, grid.pattern(), remote, local) };
    }
}

/// Calls `visit` with each stretch of the host's `end`, in order. A `chunk` has so many bytes.
pub(super) fn each_stretch(
    pattern: Pattern,
    end: Side,
    chunk: usize,
    mut visit: impl FnMut(Stretch) -> Result<()>,
) -> Result<()> {
    let is_remote = end.spacing == Spacing::Remote;
    let block = pattern.block();
    let (mut done, mut limit, mut result) = (0, chunk, Ok(()));
    let mut row = |offset: isize, stride: isize, mut left: usize| {
        let (mut first, mut within) = (end.ptr.wrapping_offset(offset), 0);
        while left > 0 && result.is_ok() {
            let room = limit - done;
            let blocks = if within > 0 || left == 1 { 1 } else { (room / block).clamp(1, left) };
            let len = room.min(blocks * block - within);
            let at = first.wrapping_add(within);
            result = visit(Stretch { at, blocks, stride, bytes: done..done + len });
            (done, within) = (done + len, within + len);
            if within == blocks * block {
                first = first.wrapping_offset(stride.wrapping_mul(blocks.cast_signed()));
                (within, left) = (0, left - blocks);
            }
            limit += if done == limit { chunk } else { 0 };
        }
    };
    match pattern {
        Pattern::Indexed { indices, .. } if !is_remote => {
            row(0, block.cast_signed(), indices.len())
        }
        _ => pattern.each_row(|remote, local, dim| match is_remote {
            true => row(remote.cast_signed(), dim.remote.cast_signed(), dim.count),
            false => row(local, dim.local, dim.count),
        }),
    }
    result
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::base::seeded(2000))]

        #[test]
        fn stretches_pack_and_unpack_as_single_blocks_do(
            block in 1..20_usize,
            dims in prop::collection::vec((1..6_usize, 0..50_usize, -50..50_isize), 0..3),
            indices in prop::option::of(prop::collection::vec(0..9_usize, 1..9)),
            chunk in 1..70_usize,
            is_remote: bool,
        ) {
            let dims = dims.iter().map(|&(count, remote, local)| Dim { count, remote, local });
            let grid = Grid::new(block, dims).unwrap();
            let pattern = indices.as_ref().map_or(grid.pattern(), |indices| Pattern::Indexed { block, indices });
            let mut places = Vec::new();
            pattern.each_block(|remote, local| {
                let start = if is_remote { 1000 + remote } else { (1000 + local).cast_unsigned() };
                places.extend(start..start + pattern.block());
            });
            for action in [Action::Get, Action::Put] {
                let numbered = |len| Vec::from_iter((0..=250_u8).cycle().take(len));
                let (mut memory, mut packed) = (numbered(3000), numbered(places.len()));
                let (mut model, mut packed_model) = (memory.clone(), packed.clone());
                for (byte, &place) in packed_model.iter_mut().zip(&places) {
                    if action == Action::Get { *byte = model[place] } else { model[place] = *byte }
                }
                let spacing = if is_remote { Spacing::Remote } else { Spacing::Local };
                let end = Side { ptr: memory.as_mut_ptr().wrapping_add(1000), spacing };
                each_stretch(pattern, end, chunk, |stretch| {
                    assert_eq!(stretch.bytes.start / chunk, (stretch.bytes.end - 1) / chunk);
                    // SAFETY: the model has indexed the same bytes.
                    unsafe { stretch.copy(action, packed[stretch.bytes.clone()].as_mut_ptr()) };
                    Ok(())
                }).unwrap();
                prop_assert!(memory == model && packed == packed_model);
            }
        }
    }
}
