//! Puts, gets and accumulates.

use pyo3::prelude::*;
use symheap_core::base::scalar::{Kind, Operator};
use symheap_core::memory::{Action, Addr, Atomic, AtomicOp, Local, Pattern, Transfer};
use symheap_core::ops::{Axis, Operation, StridedShape, check_indices, check_len};

use crate::arguments::PySignal;
use crate::array::LocalArray;
use crate::call::{MemoryUse, PythonCall};
use crate::error::{OrRaise, raise};
use crate::sym::PySym;

#[derive(Clone, Copy)]
pub(crate) enum Direction<'a, 'py> {
    Put,
    Get,
    /// With the scale.
    Accumulate(&'a Bound<'py, PyAny>),
}

/// A transfer that still lacks its local side.
pub(crate) struct RemoteSide<'a, 'py> {
    call: PythonCall<'a, 'py>,
    action: Action,
    remote: &'a PySym,
    pe: usize,
}

impl<'a, 'py> RemoteSide<'a, 'py> {
    #[inline]
    pub(crate) fn new(
        call: PythonCall<'a, 'py>,
        direction: Direction,
        remote: &'a PySym,
        pe: usize,
    ) -> PyResult<Self> {
        let dtype = call.accept(remote.dtype)?;
        let action = match direction {
            Direction::Put => Action::Put,
            Direction::Get => Action::Get,
            Direction::Accumulate(scale) => {
                Action::Accumulate { scalar: dtype.scalar(), scale: dtype.bits(scale)? }
            }
        };
        Ok(Self { call, action, remote, pe })
    }

    /// What the remote and the local side are called.
    fn names(&self) -> [&'static str; 2] {
        if self.action == Action::Get { ["`source`", "`dest`"] } else { ["`dest`", "`source`"] }
    }

    #[inline]
    fn array(&self, local: &Bound<PyAny>) -> PyResult<LocalArray> {
        let import = if self.action == Action::Get { LocalArray::dest } else { LocalArray::source };
        import(local, Some(self.remote.dtype))
    }

    fn packed(&self, local: &Bound<PyAny>) -> PyResult<LocalArray> {
        LocalArray::packed(local, Some(self.remote.dtype), self.action == Action::Get)
    }

    /// Each element of `local`, with the remote one at the same index.
    #[inline]
    pub(crate) fn same_shape(self, local: &Bound<PyAny>) -> PyResult<()> {
        let array = self.array(local)?;
        self.with_array(array)
    }

    #[inline]
    pub(crate) fn with_array(self, array: LocalArray) -> PyResult<()> {
        let (remote, size) = (&self.remote.layout, self.remote.dtype.size);
        self.check_shape(&array)?;
        if array.is_contiguous() && remote.is_contiguous(size) {
            // SAFETY: both sides have that many elements.
            return unsafe { self.issue(Pattern::Run(remote.len() * size), [0, 0], array) };
        }
        let axis = |((count, remote), (_, local)): ((isize, _), _)| Axis {
            count: count.cast_unsigned(),
            remote,
            local,
        };
        let mut shape = StridedShape::default();
        shape
            .set(self.call.name, 1, size, remote.axes().zip(array.layout.axes()).map(axis))
            .or_raise()?;
        // SAFETY: each side's own layout gives its elements.
        unsafe { self.issue(shape.pattern(), shape.shift, array) }
    }

    /// Axes of one step do not count.
    #[inline]
    fn check_shape(&self, array: &LocalArray) -> PyResult<()> {
        let (remote, local) = (&self.remote.layout, &array.layout);
        if !remote.axes().map(|axis| axis.0).eq(local.axes().map(|axis| axis.0)) {
            let (call, [remote_name, local_name], remote, local) =
                (self.call.name, self.names(), remote.describe(), local.describe());
            return raise!(
                PyValueError,
                "{call} with the shape {remote} in {remote_name}, but {local} in {local_name}"
            );
        }
        Ok(())
    }

    /// `strides` are the remote and the local one.
    pub(crate) fn blocks(
        self,
        local: &Bound<PyAny>,
        strides: [usize; 2],
        block: usize,
        count: usize,
    ) -> PyResult<()> {
        let (array, size, mut shape) =
            (self.packed(local)?, self.remote.dtype.size, StridedShape::default());
        let axis = Axis { count, remote: forward(strides[0]), local: forward(strides[1]) };
        shape.set(self.call.name, size, block, std::iter::once(axis)).or_raise()?;
        let local_len = array.len();
        self.issue_within(&shape, local_len, array)
    }

    pub(crate) fn strided(self, local: &Bound<PyAny>, remote_strides: &[usize]) -> PyResult<()> {
        let (array, size, mut shape) =
            (self.array(local)?, self.remote.dtype.size, StridedShape::default());
        let (call, layout) = (self.call.name, &array.layout);
        if layout.shape.len() != remote_strides.len() {
            return raise!(
                PyValueError,
                "{call} with the shape {}, but {} remote strides",
                layout.describe(),
                remote_strides.len()
            );
        }
        let axis = |axis: usize| Axis {
            count: layout.shape[axis].cast_unsigned(),
            remote: forward(remote_strides[axis].saturating_mul(size)),
            local: layout.strides[axis],
        };
        shape.set(call, 1, size, (0..remote_strides.len()).rev().map(axis)).or_raise()?;
        self.issue_within(&shape, usize::MAX, array)
    }

    /// `local_len` is `usize::MAX` if `shape` follows the array's own layout.
    fn issue_within(
        self,
        shape: &StridedShape,
        local_len: usize,
        array: LocalArray,
    ) -> PyResult<()> {
        let (call, [remote_name, local_name]) = (self.call.name, self.names());
        let sides = [(remote_name, self.remote.contiguous_len(call)?), (local_name, local_len)];
        shape.check_sides(call, self.remote.dtype.size, sides).or_raise()?;
        // SAFETY: both sides have just been checked.
        unsafe { self.issue(shape.pattern(), [0, 0], array) }
    }

    pub(crate) fn indexed(self, local: &Bound<PyAny>, indices: &[usize]) -> PyResult<()> {
        let (array, call, [remote_name, local_name]) =
            (self.packed(local)?, self.call.name, self.names());
        check_len(call, local_name, array.len(), indices.len()).or_raise()?;
        check_indices(call, remote_name, self.remote.contiguous_len(call)?, indices).or_raise()?;
        let block = self.remote.dtype.size;
        // SAFETY: there is a local element for each index, and a remote one at it.
        unsafe { self.issue(Pattern::Indexed { block, indices }, [0, 0], array) }
    }

    /// # Safety
    /// Both sides must hold every block of `pattern`, which begins `shift` bytes from their first elements.
    #[inline]
    unsafe fn issue(self, pattern: Pattern, shift: [isize; 2], array: LocalArray) -> PyResult<()> {
        let Self { call, action, remote, pe } = self;
        let uses = call.using(MemoryUse::one_sided(pattern.bytes()).with(remote), &array)?;
        let (first, shift) = (array.local(), if pattern.bytes() == 0 { [0, 0] } else { shift });
        let local = Local {
            ptr: first.ptr.wrapping_offset(shift[1]),
            addr: first.addr.map(|at| shifted(at, shift[1])),
            ..first
        };
        let transfer = Transfer { action, pattern, local, completion: call.completion(&array) };
        let operation = Operation::Transfer(shifted(remote.addr(), shift[0]), transfer);
        // SAFETY: the caller vouches for the blocks, and the array is kept until their completion.
        call.issue(uses, |stream| unsafe { call.context.issue(call.name, operation, pe, stream) })?;
        call.release(array, uses)
    }
}

fn shifted(at: Addr, bytes: isize) -> Addr {
    Addr { offset: at.offset.wrapping_add_signed(bytes), ..at }
}

/// A stride too large for any array stays so.
pub(super) fn forward(stride: usize) -> isize {
    stride.try_into().unwrap_or(isize::MAX)
}

#[inline]
pub(crate) fn store(
    call: PythonCall,
    dest: &PySym,
    value: &Bound<PyAny>,
    pe: usize,
) -> PyResult<()> {
    let (bits, size) = (call.accept(dest.dtype)?.bits(value)?.to_le_bytes(), dest.dtype.size);
    let operation = Operation::Store(dest.only_element(call.name)?, &bits[..size]);
    // SAFETY: the bytes are copied before the call returns.
    call.issue(MemoryUse::one_sided(size).with(dest), |stream| unsafe {
        call.context.issue(call.name, operation, pe, stream)
    })
    .map(drop)
}

#[inline]
pub(crate) fn load<'py>(
    call: PythonCall<'_, 'py>,
    source: &PySym,
    pe: usize,
) -> PyResult<Bound<'py, PyAny>> {
    let (dtype, mut bits) = (call.accept(source.dtype)?, 0_u128);
    dtype.check_has_values()?;
    let get = Transfer::run(Action::Get, Local::private(&raw mut bits), dtype.size);
    let operation = Operation::Transfer(source.only_element(call.name)?, get);
    // SAFETY: an element fits the number, and the get blocks.
    call.issue(MemoryUse::one_sided(dtype.size).with(source), |_| unsafe {
        call.context.issue(call.name, operation, pe, None)
    })?;
    dtype.value(call.py, bits)
}

pub(crate) fn put_signal(
    call: PythonCall,
    dest: &PySym,
    source: &Bound<PyAny>,
    flag: &PySym,
    signal: &PySignal,
    pe: usize,
) -> PyResult<()> {
    let side = RemoteSide::new(call, Direction::Put, dest, pe)?;
    let (array, bytes) = (side.packed(source)?, dest.contiguous_len(call.name)? * dest.dtype.size);
    side.check_shape(&array)?;
    if (flag.dtype.kind, flag.dtype.size) != (Kind::Unsigned, 8) {
        return raise!(
            PyTypeError,
            "{} needs a `flag` of uint64, but that is of {}",
            call.name,
            flag.dtype.name
        );
    }
    let signal = match *signal {
        PySignal::Set(value) => Atomic::new(AtomicOp::Set, flag.dtype.scalar(), value.into()),
        PySignal::Add(value) => {
            Atomic::new(AtomicOp::Combine(Operator::Sum), flag.dtype.scalar(), value.into())
        }
    };
    let uses = call.using(MemoryUse::one_sided(bytes).with(dest).with(flag), &array)?;
    let put = Transfer {
        completion: call.completion(&array),
        ..Transfer::run(Action::Put, array.local(), bytes)
    };
    let operation = Operation::PutSignal(dest.addr(), put, flag.only_element(call.name)?, signal);
    // SAFETY: both sides have that many bytes, and the array is kept until their completion.
    call.issue(uses, |stream| unsafe { call.context.issue(call.name, operation, pe, stream) })?;
    call.release(array, uses)
}
