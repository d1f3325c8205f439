//! Any array as the local side of an operation.

use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyTuple};
use symheap_core::base::HeapKind;
use symheap_core::memory::Local;
use symheap_core::ops::CallerBuffer;

use super::buffer::ImportedBuffer;
use super::dlpack::{DlpackDevice, ImportedTensor};
use super::{ArrayLayout, helper};
use crate::dtype::Dtype;
use crate::error::raise;
use crate::sym::PySym;

/// Elements on this PE. They stay in place until this is dropped.
pub(crate) struct LocalArray {
    pub(crate) dtype: &'static Dtype,
    pub(crate) layout: ArrayLayout,
    memory: ArrayMemory,
    /// The destination that this is a contiguous copy of, and the copy.
    stands_for: Option<[Py<PyAny>; 2]>,
}

#[expect(dead_code, reason = "some fields only keep the memory alive")]
enum ArrayMemory {
    Symmetric(Py<PySym>),
    Buffer(ImportedBuffer),
    Tensor(*mut u8, Option<DlpackDevice>, Py<PyCapsule>),
    Own(Vec<u128>),
    Element(*mut u128),
}

// SAFETY: an address means the same on any thread.
unsafe impl Send for ArrayMemory {}

impl LocalArray {
    /// An array to read, with elements of type `wanted` if that is given. Lists and numbers will do too.
    #[inline]
    pub(crate) fn source(object: &Bound<PyAny>, wanted: Option<&'static Dtype>) -> PyResult<Self> {
        match (Self::existing(object, wanted, false)?, wanted) {
            (Some(array), _) => Ok(array),
            (None, Some(dtype)) => Self::of_numbers(object, dtype),
            (None, None) => Self::dest(&helper(object.py(), "as_array")?.call1((object,))?, None),
        }
    }

    /// An array to write.
    #[inline]
    pub(crate) fn dest(object: &Bound<PyAny>, wanted: Option<&'static Dtype>) -> PyResult<Self> {
        Self::existing(object, wanted, true)?.map_or_else(
            || {
                raise!(
                    PyTypeError,
                    "a {} is no array that could be written to",
                    object.get_type().name()?
                )
            },
            Ok,
        )
    }

    /// [`Self::source`] or [`Self::dest`], by way of a copy if it is not contiguous. [`Self::write_back`] must follow.
    #[inline]
    pub(crate) fn packed(
        object: &Bound<PyAny>,
        wanted: Option<&'static Dtype>,
        writes: bool,
    ) -> PyResult<Self> {
        let array = if writes { Self::dest(object, wanted) } else { Self::source(object, wanted) }?;
        if array.is_contiguous() {
            return Ok(array);
        }
        let copy = helper(object.py(), "contiguous_copy")?.call1((object,))?;
        let array = Self::dest(&copy, Some(array.dtype))?;
        if !array.is_contiguous() {
            return raise!(
                PyValueError,
                "the copy of a {} is not contiguous",
                object.get_type().name()?
            );
        }
        Ok(Self { stands_for: writes.then(|| [object.clone().unbind(), copy.unbind()]), ..array })
    }

    /// The one element in the low bytes of `bits`.
    ///
    /// # Safety
    /// It must fit there, and `bits` must outlive the result.
    pub(crate) unsafe fn of_element(bits: *mut u128, dtype: &'static Dtype) -> Self {
        Self {
            dtype,
            layout: ArrayLayout::default(),
            memory: ArrayMemory::Element(bits),
            stands_for: None,
        }
    }

    /// A new NumPy array, whose elements are not yet set.
    pub(crate) fn new_result<'py>(
        py: Python<'py>,
        dtype: &'static Dtype,
        shape: &[isize],
    ) -> PyResult<(Bound<'py, PyAny>, Self)> {
        let result = helper(py, "empty")?.call1((PyTuple::new(py, shape)?, dtype.numpy_name()))?;
        Self::dest(&result, Some(dtype)).map(|array| (result, array))
    }

    #[inline]
    fn existing(
        object: &Bound<PyAny>,
        wanted: Option<&'static Dtype>,
        writes: bool,
    ) -> PyResult<Option<Self>> {
        let (dtype, layout, memory) = if let Ok(sym) = object.cast_exact::<PySym>() {
            (
                sym.get().dtype,
                sym.get().layout.clone(),
                ArrayMemory::Symmetric(sym.clone().unbind()),
            )
        } else if let Some(buffer) = Self::buffer(object, writes)? {
            (buffer.dtype(wanted)?, buffer.layout(), ArrayMemory::Buffer(buffer))
        } else if let Some(ImportedTensor { first, gpu, dtype, layout, capsule }) =
            ImportedTensor::of(object)?
        {
            (dtype, layout, ArrayMemory::Tensor(first, gpu, capsule))
        } else {
            return Ok(None);
        };
        if let Some(wanted) = wanted.filter(|wanted| !wanted.has_same_bits(dtype)) {
            return raise!(
                PyTypeError,
                "an array of {}, where one of {} is needed",
                dtype.name,
                wanted.name
            );
        }
        Ok(Some(Self { dtype: wanted.unwrap_or(dtype), layout, memory, stands_for: None }))
    }

    /// An array on a GPU may have the buffer protocol and refuse it, as CuPy's do.
    #[inline]
    fn buffer(object: &Bound<PyAny>, writes: bool) -> PyResult<Option<ImportedBuffer>> {
        ImportedBuffer::of(object, writes).or_else(|refusal| {
            match object.hasattr("__cuda_array_interface__")? {
                true => Ok(None),
                false => Err(refusal),
            }
        })
    }

    fn of_numbers(object: &Bound<PyAny>, dtype: &'static Dtype) -> PyResult<Self> {
        let (shape, numbers): (Vec<isize>, Vec<Bound<PyAny>>) =
            helper(object.py(), "flatten")?.call1((object,))?.extract()?;
        let layout = ArrayLayout::contiguous(&shape, dtype.size);
        assert_eq!(layout.len(), numbers.len());
        let mut words = vec![0_u128; (numbers.len() * dtype.size).div_ceil(size_of::<u128>())];
        for (place, number) in
            bytemuck::cast_slice_mut(&mut words).chunks_mut(dtype.size).zip(&numbers)
        {
            let bits = dtype.bits(number)?.to_le_bytes();
            place.copy_from_slice(&bits[..dtype.size]);
        }
        Ok(Self { dtype, layout, memory: ArrayMemory::Own(words), stands_for: None })
    }

    /// Its first element.
    #[inline]
    pub(crate) fn local(&self) -> Local<'_> {
        match &self.memory {
            ArrayMemory::Symmetric(sym) => sym.get().local(),
            ArrayMemory::Buffer(buffer) => Local::private(buffer.first()),
            ArrayMemory::Tensor(first, gpu, _) => {
                Local { on_device: gpu.is_some(), ..Local::private(*first) }
            }
            ArrayMemory::Own(words) => Local::private(words.as_ptr()),
            ArrayMemory::Element(bits) => Local::private(*bits),
        }
    }

    /// It must be contiguous.
    #[inline]
    pub(crate) fn buffer_for_engine(&self) -> CallerBuffer<'_> {
        CallerBuffer { local: self.local(), len: Some(self.len()) }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.layout.len()
    }

    #[inline]
    pub(crate) fn is_contiguous(&self) -> bool {
        self.layout.is_contiguous(self.dtype.size)
    }

    /// The heap that it lies in, if it is symmetric.
    #[inline]
    pub(crate) fn heap(&self) -> Option<HeapKind> {
        if let ArrayMemory::Symmetric(sym) = &self.memory {
            Some(sym.get().heap_kind())
        } else {
            None
        }
    }

    /// The GPU that it lies on.
    #[inline]
    pub(crate) fn gpu(&self) -> Option<DlpackDevice> {
        match &self.memory {
            ArrayMemory::Symmetric(sym) => sym.get().is_on_device().then(|| sym.get().device()),
            ArrayMemory::Tensor(_, gpu, _) => *gpu,
            _ => None,
        }
    }

    /// Whether an operation must be complete before [`Self::write_back`].
    #[inline]
    pub(crate) fn is_stand_in(&self) -> bool {
        self.stands_for.is_some()
    }

    #[inline]
    pub(crate) fn write_back(&self, py: Python) -> PyResult<()> {
        let copy_back =
            |[dest, copy]: &[Py<PyAny>; 2]| helper(py, "copy_into")?.call1((dest, copy)).map(drop);
        self.stands_for.as_ref().map_or(Ok(()), copy_back)
    }
}
