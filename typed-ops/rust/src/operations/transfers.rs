//! Puts, gets and accumulates. All are one-sided, and take any [`Pod`] unless they do arithmetic.
//!
//! The destination comes first and the PE last. A get is complete on return. A put or accumulate
//! returns when its source can be reused, and is complete by the next quiet or barrier. An `_nbi`
//! form returns at once, and both its sides are in use until then.
//!
//! ```
//! use symheap::{Cmp, Signal, Strided};
//!
//! # symheap::run(|world| {
//! let next = (world.my_pe() + 1) % world.n_pes();
//! let (grid, flag) = (world.alloc::<f64>(4 * 4)?, world.alloc::<u64>(1)?);
//!
//! world.put(grid.slice(..2), &[1.0, 2.0], next);
//! // The last column, and then a 2 x 2 tile that begins at row 2.
//! world.iput(grid.slice(3..), &[3.0; 4], 4, 1, 4, next);
//! world.put_strided(grid.slice(8..), &[4, 1], Strided::new(&[4.0; 4], &[2, 2], &[2, 1]), next);
//! world.fence();
//! world.accumulate_indexed(&grid, &[0, 0, 9], &[1.0; 3], 0.5, next);
//! world.put_signal(grid.at(2), &[9.0], flag.at(0), Signal::Set(1), next);
//!
//! world.signal_wait_until(flag.at(0), Cmp::Eq, 1);
//! assert_eq!(grid.slice(..4).to_vec(), [2.0, 2.0, 9.0, 3.0]);
//! assert_eq!(grid.slice(8..12).to_vec(), [4.0, 4.5, 0.0, 3.0]);
//! # Ok(()) }).unwrap();
//! ```
//!
//! Accumulates into one PE exclude each other. One of a single element is an atomic too; a longer
//! one, like a put, must not race with atomics on its elements. A strided transfer may have up to
//! 16 dimensions, not counting those that continue their neighbour without a gap.

use bytemuck::Pod;
use symheap_core::base::scalar::Operator;
use symheap_core::memory::{Action, Addr, Atomic, AtomicOp, Local, Pattern, Transfer};

use symheap_core::ops::{Axis, Operation, StridedShape, check_indices};

use super::{Call, scalar, to_bits};
use crate::buffer::sealed::{Array, Strides};
use crate::class::Element;
use crate::misuse::OrPanic;
use crate::{Kind, SymRef, SymSlice};

/// How `put_signal` updates its flag, atomically.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Signal {
    /// Stores this value.
    Set(u64),
    /// Adds this value.
    Add(u64),
}

/// One transfer's two sides, with the type erased. Lengths count elements.
#[derive(Clone, Copy)]
pub(crate) struct Sides<'a> {
    action: Action,
    size: usize,
    remote: Addr<'a>,
    remote_len: usize,
    pe: usize,
}

impl<'a> Sides<'a> {
    #[inline(always)]
    fn new<T: Pod>(action: Action, remote: SymSlice<'a, T>, pe: usize) -> Self {
        Self { action, size: size_of::<T>(), remote: remote.addr, remote_len: remote.len(), pe }
    }

    #[inline(always)]
    pub(crate) fn put<T: Pod>(dest: SymSlice<'a, T>, pe: usize) -> Self {
        Self::new(Action::Put, dest, pe)
    }

    #[inline(always)]
    pub(crate) fn get<T: Pod>(source: SymSlice<'a, T>, pe: usize) -> Self {
        Self::new(Action::Get, source, pe)
    }

    #[inline(always)]
    pub(crate) fn accumulate<T: Element>(dest: SymSlice<'a, T>, scale: T, pe: usize) -> Self {
        const { assert!(!matches!(T::KIND, Kind::Opaque), "an opaque type has no arithmetic") };
        Self::new(Action::Accumulate { scalar: scalar::<T>(), scale: to_bits(scale) }, dest, pe)
    }

    /// `dest` must lie in an [`Uneven`](crate::Uneven).
    #[inline(always)]
    pub(crate) fn combine<T: Element>(
        dest: SymSlice<'a, T>,
        operator: Operator,
        pe: usize,
    ) -> Self {
        Self::new(Action::Combine(super::word::<T>(), operator), dest, pe)
    }

    pub(crate) fn is_put(self) -> bool {
        self.action == Action::Put
    }

    /// What the remote and the local side are called.
    #[inline(always)]
    fn names(self) -> [&'static str; 2] {
        if self.action == Action::Get { ["`source`", "`dest`"] } else { ["`dest`", "`source`"] }
    }

    /// # Safety
    /// Both sides must hold every block of `pattern`.
    #[inline(always)]
    #[track_caller]
    unsafe fn issue(self, call: Call, pattern: Pattern, local: Local) {
        let transfer =
            Transfer { action: self.action, pattern, local, completion: call.completion };
        // SAFETY: the caller vouches for the blocks, and `Call` for how long the local side lasts.
        unsafe {
            match call.stream {
                None => call
                    .context
                    .transfer(call.name, self.remote, transfer, self.pe)
                    .or_panic(call.job()),
                Some(_) => call.enqueue(Operation::Transfer(self.remote, transfer), self.pe),
            }
        }
    }

    /// Checks blocks of `block` elements along `axes`, innermost first, against both sides, and
    /// issues them.
    #[inline(always)]
    #[track_caller]
    fn strided(
        self,
        call: Call,
        (local, local_len): (Local, usize),
        block: usize,
        axes: impl Iterator<Item = Axis> + Clone,
    ) {
        let mut shape = StridedShape::default();
        shape.set(call.name, self.size, block, axes).or_panic(call.job());
        let [remote_name, local_name] = self.names();
        let sides = [(remote_name, self.remote_len), (local_name, local_len)];
        shape.check_sides(call.name, self.size, sides).or_panic(call.job());
        // SAFETY: both spans have just been checked. Only arrays that exist whole have negative
        // strides.
        unsafe { self.issue(call, shape.pattern(), local) };
    }
}

#[cfg_attr(not(debug_assertions), inline(always))]
#[track_caller]
pub(crate) fn contiguous(call: Call, sides: Sides, (local, len): (Local, usize)) {
    call.expect_len(sides.names()[1], len, sides.remote_len);
    // SAFETY: both sides have `len` elements.
    unsafe { sides.issue(call, Pattern::Run(len * sides.size), local) };
}

/// `strides` are the remote and the local one.
#[inline]
#[track_caller]
pub(crate) fn blocks(
    call: Call,
    sides: Sides,
    local: (Local, usize),
    strides: [usize; 2],
    block: usize,
    count: usize,
) {
    let axis = Axis { count, remote: forward(strides[0]), local: forward(strides[1]) };
    sides.strided(call, local, block, std::iter::once(axis));
}

#[inline]
#[track_caller]
pub(crate) fn strided(call: Call, sides: Sides, array: Array, remote_strides: &[usize]) {
    let Array { first, len, shape, strides } = array;
    let axes = match strides {
        Strides::Forward(strides) => strides.len(),
        Strides::Signed(strides) => strides.len(),
    };
    if axes != shape.len() || remote_strides.len() != shape.len() {
        let (rank, remote) = (shape.len(), remote_strides.len());
        call.refuse(format_args!(
            "with a shape of {rank} axes, but {remote} remote and {axes} local strides"
        ));
    }
    let dim = |axis: usize| {
        let local = match strides {
            Strides::Forward(strides) => forward(strides[axis]),
            Strides::Signed(strides) => strides[axis],
        };
        Axis { count: shape[axis], remote: forward(remote_strides[axis]), local }
    };
    sides.strided(call, (first, len), 1, (0..axes).rev().map(dim));
}

/// A stride too large for any buffer stays so.
#[inline]
pub(super) fn forward(stride: usize) -> isize {
    stride.try_into().unwrap_or(isize::MAX)
}

#[inline]
#[track_caller]
pub(crate) fn indexed(call: Call, sides: Sides, (local, len): (Local, usize), indices: &[usize]) {
    let [remote_name, local_name] = sides.names();
    call.expect_len(local_name, len, indices.len());
    check_indices(call.name, remote_name, sides.remote_len, indices).or_panic(call.job());
    // SAFETY: there is a local element for each index, and a remote one at it.
    unsafe { sides.issue(call, Pattern::Indexed { block: sides.size, indices }, local) };
}

#[inline(always)]
#[track_caller]
pub(crate) fn store<T: Pod>(call: Call, dest: SymRef<T>, value: T, pe: usize) {
    // SAFETY: any bytes are a `T`.
    unsafe { call.context.store(call.name, dest.addr, value, pe).or_panic(call.job()) };
}

#[inline(always)]
#[track_caller]
pub(crate) fn load<T: Pod>(call: Call, source: SymRef<T>, pe: usize) -> T {
    // SAFETY: any bytes are a `T`.
    unsafe { call.context.load(call.name, source.addr, pe).or_panic(call.job()) }
}

#[inline]
#[track_caller]
pub(crate) fn put_signal(
    call: Call,
    sides: Sides,
    (local, len): (Local, usize),
    flag: SymRef<u64>,
    signal: Signal,
) {
    call.expect_len("`source`", len, sides.remote_len);
    let (op, value) = match signal {
        Signal::Set(value) => (AtomicOp::Set, value),
        Signal::Add(value) => (AtomicOp::Combine(Operator::Sum), value),
    };
    let put = Transfer {
        completion: call.completion,
        ..Transfer::run(Action::Put, local, len * sides.size)
    };
    let signal = Atomic::new(op, scalar::<u64>(), value.into());
    // SAFETY: both sides have `len` elements, and `Call` vouches for how long the local side lasts.
    unsafe {
        match call.stream {
            None => call
                .context
                .put_signal(call.name, sides.remote, put, flag.addr, signal, sides.pe)
                .or_panic(call.job()),
            Some(_) => {
                call.enqueue(Operation::PutSignal(sides.remote, put, flag.addr, signal), sides.pe)
            }
        }
    }
}
