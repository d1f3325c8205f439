//! Transfers that the host issues.
//!
//! Between two ends that the card reaches, a transfer is one copy or one kernel. Other host memory
//! goes through pinned chunks: the host packs or unpacks one while the card works on the next.

use std::ops::Range;
use std::{ptr, slice};

use super::kernels::Pair;
use super::lane::{End, Route, Spacing};
use super::queue::{CHUNK, Purpose, Queue, Staged};
use crate::Result;
use crate::memory::{Action, Atomic, AtomicOp, Completion, Pattern, Transfer, copy};
use crate::scalar::Scalar;

/// Up to this size pinned memory is staged too, since the call then need not wait for the card.
const SMALL: usize = 16 << 10;

/// See [`super::Gpu::transfer`].
pub(super) unsafe fn carry_out(
    queue: &mut Queue,
    remote: *mut u8,
    remote_on_device: bool,
    transfer: Transfer,
) -> Result<()> {
    let Transfer { action, pattern, local, completion } = transfer;
    let (len, block) = (pattern.bytes(), pattern.block());
    if len == 0 {
        return Ok(());
    }
    if let Pattern::Indexed { indices, .. } = pattern
        && block > CHUNK
    {
        return indices.iter().enumerate().try_for_each(|(position, index)| {
            let (pattern, local) = (Pattern::Run(block), local.skip(position * block));
            let one = Transfer { pattern, local, ..transfer };
            // SAFETY: the caller vouches for every block.
            unsafe { carry_out(queue, remote.add(index * block), remote_on_device, one) }
        });
    }

    let adds = matches!(action, Action::Accumulate { .. });
    let pinned = |ptr| if len > SMALL { queue.card.pins.on_card(ptr) } else { None };
    let remote_on_card =
        if remote_on_device { Some(remote) } else { pinned(remote).filter(|_| !adds) };
    let local_on_card = if local.on_device { Some(local.ptr) } else { pinned(local.ptr) };
    let route = Route::new(
        action,
        pattern,
        remote_on_card.unwrap_or(remote),
        local_on_card.unwrap_or(local.ptr),
    );
    let to_card = if action == Action::Get { local_on_card } else { remote_on_card }.is_some();
    let direct = remote_on_card.is_some() && local_on_card.is_some();

    // SAFETY: the caller vouches for both ends, and each function gets them where it needs them.
    unsafe {
        match (direct, to_card) {
            (true, _) if overlaps_itself(route) => by_way_of_host(queue, route)?,
            (true, _) => {
                let step = if matches!(pattern, Pattern::Indexed { .. }) {
                    chunk_len(pattern)
                } else {
                    len
                };
                ranges(len, step).try_for_each(|range| walk(queue, route, range))?;
            }
            (false, true) => upload(queue, route)?,
            (false, false) => download(queue, route)?,
        }
    }
    let must_wait = completion == Completion::Blocking && (direct || action == Action::Get);
    if adds || must_wait { queue.drain() } else { Ok(()) }
}

fn ranges(len: usize, step: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len).step_by(step).map(move |start| start..len.min(start + step))
}

/// The bytes that one launch takes when they, or their indices, are staged.
fn chunk_len(pattern: Pattern) -> usize {
    match pattern {
        Pattern::Indexed { block, .. } => CHUNK / block.max(size_of::<Pair>()) * block,
        Pattern::Run(_) | Pattern::Grid(_) => CHUNK,
    }
}

fn overlaps_itself(route: Route) -> bool {
    matches!(route.pattern, Pattern::Run(len) if route.to.ptr.addr().abs_diff(route.from.ptr.addr()) < len)
}

/// Whether the route copies one word that is aligned at `end`.
fn is_word(route: Route, end: End) -> bool {
    matches!((route.action, route.pattern), (Action::Put | Action::Get, Pattern::Run(len @ (1 | 2 | 4 | 8)))
        if end.ptr.addr().is_multiple_of(len))
}

/// A packed end for which byte `start` of the transfer lies in `staged`.
fn packed(staged: Staged, start: usize) -> End {
    End { ptr: staged.on_card.wrapping_sub(start), spacing: Spacing::Packed }
}

/// Enqueues the bytes `range` of a route whose ends the card reaches.
unsafe fn walk(queue: &mut Queue, mut route: Route, range: Range<usize>) -> Result<()> {
    let mut pairs = ptr::null();
    if let Pattern::Indexed { block, indices } = route.pattern {
        if [route.to, route.from].iter().all(|end| end.spacing != Spacing::Remote) {
            route.pattern = Pattern::Run(route.pattern.bytes());
        } else {
            let positions = range.start / block..range.end / block;
            let staged = queue.stage(Purpose::Pairs, positions.len() * size_of::<Pair>())?;
            // SAFETY: the staged bytes are aligned, initialised, and nobody else's until the launch.
            let table =
                unsafe { slice::from_raw_parts_mut(staged.on_host.cast(), positions.len()) };
            for (pair, position) in table.iter_mut().zip(positions) {
                let offset = |end: End| match end.spacing {
                    Spacing::Remote => (indices[position] * block).cast_signed(),
                    Spacing::Local | Spacing::Packed => (position * block).cast_signed(),
                };
                *pair = Pair { to: offset(route.to), from: offset(route.from) };
            }
            table.sort_unstable_by_key(|pair| (pair.to, pair.from));
            pairs = staged.on_card.cast();
        }
    }
    // SAFETY: the caller vouches for the ends.
    unsafe { queue.lane().walk(route, range, pairs) }
}

/// Calls `visit` with each stretch of the host's `end` that lies within one chunk, and with that
/// stretch's place in the transfer.
fn each_stretch(
    pattern: Pattern,
    end: End,
    mut visit: impl FnMut(*mut u8, Range<usize>) -> Result<()>,
) -> Result<()> {
    let (block, chunk) = (pattern.block(), chunk_len(pattern));
    let (mut done, mut limit, mut result) = (0, chunk, Ok(()));
    pattern.each_block(|remote, local| {
        let offset = if end.spacing == Spacing::Remote { remote.cast_signed() } else { local };
        let (mut at, stop) = (end.ptr.wrapping_offset(offset), done + block);
        while done < stop && result.is_ok() {
            let next = stop.min(limit);
            result = visit(at, done..next);
            (at, done) = (at.wrapping_add(next - done), next);
            limit += if done == limit { chunk } else { 0 };
        }
    });
    result
}

/// From host memory to the card. The source is free on return.
unsafe fn upload(queue: &mut Queue, route: Route) -> Result<()> {
    let (len, chunk) = (route.pattern.bytes(), chunk_len(route.pattern));
    if is_word(route, route.to) {
        let mut set = Atomic::new(AtomicOp::Set, Scalar::unsigned(len as u8), 0);
        // SAFETY: the caller vouches for both ends.
        return unsafe {
            copy::load((&raw mut set.value).cast(), route.from.ptr, len);
            queue.update(route.to.ptr, set)
        };
    }
    let mut range = 0..len.min(chunk);
    let mut staged = queue.stage(Purpose::Data, range.len())?;
    each_stretch(route.pattern, route.from, |at, stretch| {
        // SAFETY: the stretch lies within the staged range, and the caller vouches for the ends.
        unsafe {
            copy::bytes(staged.on_host.add(stretch.start - range.start), at, stretch.len());
            if stretch.end == range.end {
                walk(queue, Route { from: packed(staged, range.start), ..route }, range.clone())?;
                range = range.end..len.min(range.end + chunk);
                staged = queue.stage(Purpose::Data, range.len())?;
            }
        }
        Ok(())
    })
}

/// From the card to host memory, complete on return.
unsafe fn download(queue: &mut Queue, route: Route) -> Result<()> {
    if is_word(route, route.from) {
        let len = route.pattern.bytes();
        let fetch = Atomic::new(AtomicOp::Fetch, Scalar::unsigned(len as u8), 0);
        // SAFETY: the caller vouches for both ends.
        unsafe {
            let bits = queue.fetch(route.from.ptr, fetch)?;
            copy::store(route.to.ptr, (&raw const bits).cast(), len);
        }
        return Ok(());
    }
    let mut chunks = ranges(route.pattern.bytes(), chunk_len(route.pattern));
    let mut request = |queue: &mut Queue| -> Result<_> {
        let Some(range) = chunks.next() else { return Ok(None) };
        let staged = queue.stage(Purpose::Data, range.len())?;
        let gather = Route { action: Action::Get, to: packed(staged, range.start), ..route };
        // SAFETY: the caller vouches for the source.
        unsafe { walk(queue, gather, range.clone())? };
        Ok(Some((staged.on_host, range, queue.mark()?)))
    };
    let (mut bytes, mut range) = (ptr::null_mut::<u8>(), 0..0);
    let mut next = request(queue)?;
    each_stretch(route.pattern, route.to, |at, stretch| {
        if stretch.start == range.end {
            let ticket;
            (bytes, range, ticket) = next.take().expect("the chunks cover the stretches");
            next = request(queue)?;
            queue.wait(ticket)?;
        }
        // SAFETY: the stretch has arrived, and the caller vouches for the destination.
        unsafe {
            let from = bytes.add(stretch.start - range.start);
            match route.action {
                Action::Put | Action::Get => copy::store(at, from, stretch.len()),
                add => copy::transfer(add, Pattern::Run(stretch.len()), at, from),
            }
        }
        Ok(())
    })
}

/// Reads the whole source first, as a copy between overlapping runs must.
unsafe fn by_way_of_host(queue: &mut Queue, route: Route) -> Result<()> {
    let mut buffer = vec![0_u8; route.pattern.bytes()];
    let host = End { ptr: buffer.as_mut_ptr(), spacing: Spacing::Local };
    // SAFETY: the caller vouches for the ends, and the buffer is free once `upload` returns.
    unsafe {
        download(queue, Route { action: Action::Get, to: host, ..route })?;
        upload(queue, Route { from: host, ..route })
    }
}
