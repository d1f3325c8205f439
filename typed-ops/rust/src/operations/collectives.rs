//! Operations that every PE of a team calls, in the same order and with the same counts, types and
//! roots. A mismatch ends the job with both calls' files and lines.
//!
//! Buffers may be private or symmetric, and PEs may differ in that; large symmetric ones are read
//! in place, which saves a copy. A collective is complete on return, and needs no barrier before
//! or after. A floating-point reduction gives the same bits on every PE, and on every run with the
//! same PEs on the same nodes. A minimum or maximum is NaN if any PE's element is.
//!
//! ```
//! # symheap::run(|world| {
//! let (me, n) = (world.my_pe(), world.n_pes());
//! assert_eq!(world.broadcast_value(me + 7, 0), 7);
//! assert_eq!(world.sum_exscan_value(1_usize), me);
//! assert_eq!(world.collect_vec(&vec![0_u8; me]).len(), n * (n - 1) / 2);
//!
//! let mut bounds = [me as f64, -(me as f64)];
//! world.max_reduce_in_place(&mut bounds);
//! assert_eq!(bounds, [(n - 1) as f64, 0.0]);
//!
//! let mut from_each = vec![0; n];
//! world.alltoall(&mut from_each, &vec![me; n]);
//! assert!(from_each.into_iter().eq(0..n));
//! # Ok(()) }).unwrap();
//! ```

use std::any::type_name;

use bytemuck::Pod;
use symheap_core::base::scalar::Operator;
use symheap_core::collective::Reduction;
use symheap_core::memory::Local;
use symheap_core::ops;
use symheap_core::ops::CallerBuffer;
pub(crate) use symheap_core::ops::Collective;

use super::transfers::forward;
use super::{Call, scalar};
use crate::class::Element;
use crate::memory::element;
use crate::misuse::OrPanic;

/// Memory, and the number of elements in it. The callers get it from sealed traits.
type Buffer<'a> = (Local<'a>, usize);

#[inline(always)]
fn sized((local, len): Buffer) -> CallerBuffer {
    CallerBuffer { local, len: Some(len) }
}

#[inline(always)]
pub(crate) fn broadcast<T>(root: usize) -> Collective {
    Collective::Broadcast(element::<T>(), root, true)
}

#[inline(always)]
pub(crate) fn reduction<T: Element>(operator: Operator) -> Reduction {
    Reduction::new(type_name::<T>(), scalar::<T>(), operator)
}

#[cfg_attr(not(debug_assertions), inline(always))]
#[track_caller]
fn run(call: Call, collective: Collective, dest: Buffer, source: Buffer, count: usize) {
    let (team, buffers) = (call.context.team(), [sized(dest), sized(source)]);
    // SAFETY: both lengths are known. A stream's buffers are symmetric, and so outlast its work.
    unsafe { collective.run(team, call.name, buffers, count, call.stream) }.or_panic(call.job());
}

/// A collective whose result has as many elements as its input, so that one buffer can be both.
#[inline(always)]
#[track_caller]
pub(crate) fn elementwise(call: Call, collective: Collective, dest: Buffer, source: Buffer) {
    run(call, collective, dest, source, dest.1);
}

#[inline(always)]
#[track_caller]
pub(crate) fn in_place(call: Call, collective: Collective, data: Buffer) {
    elementwise(call, collective, data, data);
}

#[inline(always)]
#[track_caller]
pub(crate) fn value<T: Pod>(call: Call, collective: Collective, mut value: T) -> T {
    in_place(call, collective, (Local::private(&raw mut value), 1));
    value
}

#[inline(always)]
#[track_caller]
pub(crate) fn array<T: Pod, const N: usize>(
    call: Call,
    collective: Collective,
    mut values: [T; N],
) -> [T; N] {
    in_place(call, collective, (Local::private(values.as_mut_ptr()), N));
    values
}

#[track_caller]
pub(crate) fn reduce_scatter(call: Call, dest: Buffer, source: Buffer, reduction: Reduction) {
    run(call, Collective::ReduceScatter(reduction), dest, source, dest.1);
}

#[track_caller]
pub(crate) fn fcollect<T>(call: Call, dest: Buffer, source: Buffer) {
    run(call, Collective::Fcollect(element::<T>()), dest, source, source.1);
}

#[track_caller]
pub(crate) fn fcollect_value<T: Pod>(call: Call, value: T) -> Vec<T> {
    let mut all: Vec<T> = bytemuck::zeroed_vec(call.context.team().n_pes());
    fcollect::<T>(
        call,
        (Local::private(all.as_mut_ptr()), all.len()),
        (Local::private(&raw const value), 1),
    );
    all
}

/// Gives the buffer for a result once its count is known.
pub(crate) trait Room<'a>: FnOnce(usize) -> CallerBuffer<'a> {}

impl<'a, F: FnOnce(usize) -> CallerBuffer<'a>> Room<'a> for F {}

/// The start of `dest`.
pub(crate) fn room_in(dest: Buffer<'_>) -> impl Room<'_> {
    move |_| sized(dest)
}

/// A vector, made as long as needed.
fn room_of<T: Pod>(vector: &mut Vec<T>) -> impl Room<'static> {
    |total| {
        *vector = bytemuck::zeroed_vec(total);
        sized((Local::private(vector.as_mut_ptr()), total))
    }
}

#[track_caller]
pub(crate) fn collect<'a, T>(call: Call, dest: impl Room<'a>, source: Buffer) -> usize {
    let team = call.context.team();
    // SAFETY: both lengths are known.
    unsafe { ops::collect(team, call.name, dest, sized(source), element::<T>(), source.1) }
        .or_panic(call.job())
}

#[track_caller]
pub(crate) fn collect_vec<T: Pod>(call: Call, source: Buffer) -> Vec<T> {
    let mut all = Vec::new();
    collect::<T>(call, room_of(&mut all), source);
    all
}

#[track_caller]
pub(crate) fn alltoall<T>(call: Call, dest: Buffer, source: Buffer) {
    let count = ops::equal_parts(call.name, [dest.1, source.1], call.context.team().n_pes());
    alltoalls::<T>(call, dest, source, [1, 1], count.or_panic(call.job()));
}

/// `strides` are those of `dest` and of `source`.
#[track_caller]
pub(crate) fn alltoalls<T>(
    call: Call,
    dest: Buffer,
    source: Buffer,
    strides: [usize; 2],
    count: usize,
) {
    run(call, Collective::Alltoall(element::<T>(), strides.map(forward)), dest, source, count);
}

#[track_caller]
pub(crate) fn alltoallv<'a, T>(
    call: Call,
    dest: impl Room<'a>,
    source: Buffer,
    counts: &[usize],
) -> Vec<usize> {
    let team = call.context.team();
    // SAFETY: both lengths are known.
    unsafe { ops::alltoallv(team, call.name, dest, sized(source), element::<T>(), counts) }
        .or_panic(call.job())
}

#[track_caller]
pub(crate) fn alltoallv_vec<T: Pod>(call: Call, source: Buffer, counts: &[usize]) -> Vec<T> {
    alltoallv_with_counts(call, source, counts).0
}

#[track_caller]
pub(crate) fn alltoallv_with_counts<T: Pod>(
    call: Call,
    source: Buffer,
    counts: &[usize],
) -> (Vec<T>, Vec<usize>) {
    let mut all = Vec::new();
    let counts = alltoallv::<T>(call, room_of(&mut all), source, counts);
    (all, counts)
}
