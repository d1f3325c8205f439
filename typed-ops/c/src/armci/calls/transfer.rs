//! One-sided calls: a [`OneSidedCall`] says what is done to which rank, and its methods with which
//! bytes. ARMCI's arguments always come as source, then destination.

use std::ffi::{c_int, c_long, c_void};
use std::ptr;

use symheap_core::base::scalar::{Kind, Scalar};
use symheap_core::memory::{Action, Addr, Atomic, AtomicOp, Completion, Local, Pattern, Transfer};
use symheap_core::ops::{Axis, CallerBuffer, StridedShape};

use super::handle::RequestHandle;
use crate::armci::argument;
use crate::armci::state::Armci;
use crate::base::library::OrFail;

pub(in crate::armci) const INT: Scalar =
    Scalar { kind: Kind::Signed, width: size_of::<c_int>() as u8 };
pub(in crate::armci) const LONG: Scalar =
    Scalar { kind: Kind::Signed, width: size_of::<c_long>() as u8 };

/// By `enum ARMCI_Acc_e`.
const ACCUMULATED: [Scalar; 6] = [
    INT,
    LONG,
    Scalar { kind: Kind::Float, width: 4 },
    Scalar { kind: Kind::Float, width: 8 },
    Scalar { kind: Kind::Complex, width: 8 },
    Scalar { kind: Kind::Complex, width: 16 },
];

/// One side of a strided call: where it begins, and its stride in bytes at each level.
pub(in crate::armci) type StridedBuffer = (*mut c_void, *mut c_int);

#[derive(Clone, Copy)]
pub(in crate::armci) struct OneSidedCall {
    pub(super) armci: &'static Armci,
    pub(super) call: &'static str,
    pub(super) action: Action,
    pub(super) pe: usize,
    pub(super) completion: Completion,
}

impl OneSidedCall {
    #[inline(always)]
    fn new(call: &'static str, action: Action, rank: c_int) -> Self {
        let armci = Armci::get(call);
        let pe = armci.expect_rank(call, if action == Action::Get { "from" } else { "to" }, rank);
        Self { armci, call, action, pe, completion: Completion::Blocking }
    }

    #[inline(always)]
    pub(in crate::armci) fn put(call: &'static str, rank: c_int) -> Self {
        Self::new(call, Action::Put, rank)
    }

    #[inline(always)]
    pub(in crate::armci) fn get(call: &'static str, rank: c_int) -> Self {
        Self::new(call, Action::Get, rank)
    }

    /// # Safety
    /// `scale` must be null or valid for one element of `datatype`.
    #[inline(always)]
    pub(in crate::armci) unsafe fn accumulate(
        call: &'static str,
        datatype: c_int,
        scale: *mut c_void,
        rank: c_int,
    ) -> Self {
        let scalar = argument::choice(call, "ARMCI_Acc_e", &ACCUMULATED, datatype);
        let (from, mut scale) = (argument::present(call, "scale", scale), 0_u128);
        // SAFETY: the caller vouches for the element, and none is wider than `scale`.
        unsafe { (&raw mut scale).cast::<u8>().copy_from(from.cast(), scalar.size()) };
        Self::new(call, Action::Accumulate { scalar, scale }, rank)
    }

    /// The same operation, to be completed through `handle`, a wait for its rank, or one for all.
    ///
    /// # Safety
    /// `handle` must be null or valid.
    #[inline(always)]
    pub(in crate::armci) unsafe fn deferred(self, handle: *mut RequestHandle) -> Self {
        // SAFETY: the caller vouches for the handle.
        if let Some(handle) = unsafe { handle.as_mut() } {
            handle.add(self.pe);
        }
        Self { completion: Completion::Deferred, ..self }
    }

    /// # Safety
    /// The local side must be valid for the bytes, until the operation's completion.
    #[inline(always)]
    pub(in crate::armci) unsafe fn run(
        self,
        source: *mut c_void,
        destination: *mut c_void,
        bytes: c_int,
    ) {
        let len = argument::amount(self.call, "size", bytes);
        // SAFETY: the caller vouches for the local side.
        unsafe { self.issue(source, destination, Pattern::Run(len)) }
    }

    /// # Safety
    /// As for [`Self::run`] and [`describe`].
    #[inline]
    pub(in crate::armci) unsafe fn strided(
        self,
        source: StridedBuffer,
        destination: StridedBuffer,
        counts: *mut c_int,
        levels: c_int,
    ) {
        let (remote, local) = self.remote_and_local(source.1, destination.1);
        let mut shape = StridedShape::default();
        // SAFETY: the caller vouches for the arrays and the local side.
        unsafe {
            describe(&mut shape, self.call, remote, Some(local), counts, levels);
            self.issue(source.0, destination.0, shape.pattern());
        }
    }

    /// Puts a number, which does not tear if it is aligned.
    #[inline(always)]
    pub(in crate::armci) fn store<T: num_traits::Num + Copy>(
        self,
        value: T,
        destination: *mut c_void,
    ) {
        let at = self.locate(destination, size_of::<T>());
        // SAFETY: ARMCI's numbers have no invalid values.
        unsafe { self.armci.context().store(self.call, at, value, self.pe).or_fail() }
    }

    /// Gets a number, which does not tear if it is aligned.
    #[inline(always)]
    pub(in crate::armci) fn load<T: num_traits::Num + Copy>(self, source: *mut c_void) -> T {
        // SAFETY: ARMCI's numbers have no invalid values.
        unsafe {
            self.armci
                .context()
                .load(self.call, self.locate(source, size_of::<T>()), self.pe)
                .or_fail()
        }
    }

    /// Does `put`, and then sets the rank's `flag`. Whoever sees the flag sees the data.
    #[inline]
    pub(in crate::armci) fn then_flag(
        self,
        put: impl FnOnce(Self),
        flag: *mut c_int,
        value: c_int,
    ) {
        let (context, at) = (self.armci.context(), self.locate(flag.cast(), INT.size()));
        put(self);
        context.fence(self.call);
        let set = Atomic::new(AtomicOp::Set, INT, value.cast_unsigned().into());
        context.atomic(self.call, at, set, self.pe).or_fail();
    }

    #[inline(always)]
    pub(super) fn remote_and_local<T>(self, source: T, destination: T) -> (T, T) {
        if self.action == Action::Get { (source, destination) } else { (destination, source) }
    }

    #[inline(always)]
    pub(super) fn locate(self, remote: *mut c_void, len: usize) -> Addr<'static> {
        self.armci.allocations.locate(self.call, remote, len, self.pe)
    }

    #[inline(always)]
    pub(super) unsafe fn issue(
        self,
        source: *mut c_void,
        destination: *mut c_void,
        pattern: Pattern,
    ) {
        let Self { armci, call, action, pe, completion } = self;
        if pattern.bytes() == 0 {
            return;
        }
        let (remote, local) = self.remote_and_local(source, destination);
        let at = self.locate(remote, pattern.remote_span());
        let local = CallerBuffer { local: Local::private(local), len: None };
        let local = local.at_least(call, "buffer", pattern.bytes(), 1).or_fail();
        // SAFETY: the caller vouches for the local side.
        unsafe {
            armci
                .context()
                .transfer(call, at, Transfer { action, pattern, local, completion }, pe)
                .or_fail()
        }
    }
}

/// Sets `shape` to ARMCI's description of a strided transfer. With no `local` strides, that side
/// is packed.
///
/// # Safety
/// Unless null, the strides must be valid for `levels` entries, and `counts` for one more.
#[inline(always)]
unsafe fn describe(
    shape: &mut StridedShape,
    call: &str,
    remote: *mut c_int,
    local: Option<*mut c_int>,
    counts: *mut c_int,
    levels: c_int,
) {
    let levels = argument::amount(call, "number of levels", levels);
    // SAFETY: the caller vouches for the arrays.
    let (counts, remote, local) = unsafe {
        let strides = |strides: *mut c_int| argument::array(call, "strides", strides, levels);
        (argument::array(call, "counts", counts, levels + 1), strides(remote), local.map(strides))
    };
    let block = argument::amount(call, "size", counts[0]);
    let dims = (0..levels).scan(block, |packed, level| {
        let count = argument::amount(call, "count", counts[level + 1]);
        // The stride of a single step means nothing, and programs leave it unset.
        let stride = |strides: &[c_int]| {
            if count > 1 { argument::amount(call, "stride", strides[level]) } else { 0 }
        };
        let local = local.map_or(*packed, stride).cast_signed();
        *packed = packed.saturating_mul(count);
        Some(Axis { count, remote: stride(remote).cast_signed(), local })
    });
    shape.set(call, 1, block, dims).or_fail();
}

/// Copies within this process, from a `strided` buffer to a `packed` one for [`Action::Get`], and
/// back for [`Action::Put`].
///
/// # Safety
/// As for [`describe`], and both buffers must be valid for the blocks.
pub(in crate::armci) unsafe fn repack(
    call: &str,
    action: Action,
    strided: StridedBuffer,
    counts: *mut c_int,
    levels: c_int,
    packed: *mut c_void,
) {
    let mut shape = StridedShape::default();
    // SAFETY: the caller vouches for the arrays and the buffers.
    unsafe {
        describe(&mut shape, call, strided.1, None, counts, levels);
        let pattern = shape.pattern();
        let [strided, packed] =
            [strided.0, packed].map(|ptr| argument::buffer(call, "buffer", ptr, pattern.bytes()));
        Transfer { pattern, ..Transfer::run(action, Local::private(packed), 0) }
            .on_private(strided.cast());
    }
}

/// `ARMCI_Copy`.
///
/// # Safety
/// Both buffers must be valid for the bytes.
pub(in crate::armci) unsafe fn copy(
    call: &str,
    source: *mut c_void,
    destination: *mut c_void,
    mut bytes: c_int,
) {
    // SAFETY: no levels need no strides, and one count.
    unsafe { repack(call, Action::Get, (source, ptr::null_mut()), &raw mut bytes, 0, destination) }
}
