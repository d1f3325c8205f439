//! The arguments that are neither arrays nor elements.

use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};
use symheap_core::base::HeapKind;
use symheap_core::base::scalar::{Cmp, Kind};

use crate::array::LocalArray;
use crate::error::raise;

/// How a wait or a test compares the watched element, on the left, with a value.
#[pyclass(name = "Cmp", module = "symheap", frozen, eq, hash, from_py_object)]
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum PyCmp {
    Eq,
    Ne,
    Gt,
    Ge,
    Lt,
    Le,
}

impl From<PyCmp> for Cmp {
    fn from(cmp: PyCmp) -> Self {
        [Self::Eq, Self::Ne, Self::Gt, Self::Ge, Self::Lt, Self::Le][cmp as usize]
    }
}

/// How `put_signal` updates its flag, atomically: `Signal.Set(1)` or `Signal.Add(1)`.
#[pyclass(name = "Signal", module = "symheap", frozen)]
pub(crate) enum PySignal {
    Set(u64),
    Add(u64),
}

/// A PE's number. A negative one is left for the engine to refuse.
#[derive(Clone, Copy)]
pub(crate) struct PeArgument(pub(crate) usize);

impl FromPyObject<'_, '_> for PeArgument {
    type Error = PyErr;

    #[inline]
    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        object.extract().map(|pe: isize| Self(pe.cast_unsigned()))
    }
}

/// Counts, strides or indices. They are copied, so that no thread can change them after their check.
pub(crate) struct Numbers(pub(crate) Vec<usize>);

impl FromPyObject<'_, '_> for Numbers {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() {
            return object.extract().map(Self);
        }
        let array = crate::array::helper(object.py(), "as_indices")?.call1((object,))?;
        let array = LocalArray::source(&array, None)?;
        assert!(array.dtype.kind == Kind::Signed && array.dtype.size == 8 && array.is_contiguous());
        // SAFETY: that array is in host memory, aligned, and has so many words.
        Ok(Self(
            unsafe { std::slice::from_raw_parts(array.local().ptr.cast(), array.len()) }.to_vec(),
        ))
    }
}

/// `"host"`, `"pinned"` or `"device"`.
pub(crate) struct HeapArgument(pub(crate) HeapKind);

impl FromPyObject<'_, '_> for HeapArgument {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let name: String = object.extract()?;
        match HeapKind::ALL
            .into_iter()
            .find(|kind| name.trim().eq_ignore_ascii_case(&kind.to_string()))
        {
            Some(kind) => Ok(Self(kind)),
            None => {
                raise!(PyValueError, "the heap is {name:?}, but it must be host, pinned or device")
            }
        }
    }
}
