//! The buffer protocol, by which NumPy and the standard library share host memory.

use std::ffi::{CStr, c_int};
use std::{ptr, slice};

use pyo3::ffi;
use pyo3::prelude::*;
use symheap_core::base::scalar::Kind;

use super::ArrayLayout;
use crate::dtype::Dtype;
use crate::error::raise;
use crate::sym::PySym;

/// Another object's memory, which stays in place until this is dropped.
pub(super) struct ImportedBuffer(Box<ffi::Py_buffer>);

// SAFETY: its fields do not change, and it is released with the interpreter attached.
unsafe impl Send for ImportedBuffer {}

impl ImportedBuffer {
    /// `None` if `object` does not have the protocol.
    #[inline]
    pub(super) fn of(object: &Bound<PyAny>, writes: bool) -> PyResult<Option<Self>> {
        let flags = if writes { ffi::PyBUF_RECORDS } else { ffi::PyBUF_RECORDS_RO };
        // SAFETY: the object is live, and the call fills the view unless it fails.
        unsafe {
            if ffi::PyObject_CheckBuffer(object.as_ptr()) == 0 {
                return Ok(None);
            }
            let mut view = Box::new(ffi::Py_buffer::new());
            match ffi::PyObject_GetBuffer(object.as_ptr(), &raw mut *view, flags) {
                0 => Ok(Some(Self(view))),
                _ => Err(PyErr::fetch(object.py())),
            }
        }
    }

    pub(super) fn first(&self) -> *mut u8 {
        self.0.buf.cast()
    }

    #[inline]
    pub(super) fn layout(&self) -> ArrayLayout {
        let ffi::Py_buffer { ndim, shape, strides, itemsize, .. } = *self.0;
        let numbers = |first: *mut isize| {
            // SAFETY: each of these that is not null has a number for each axis.
            (!first.is_null()).then(|| unsafe { slice::from_raw_parts(first, ndim as usize) })
        };
        let shape = numbers(shape).unwrap_or_default();
        match numbers(strides) {
            Some(strides) => ArrayLayout { shape: shape.into(), strides: strides.into() },
            None => ArrayLayout::contiguous(shape, itemsize.cast_unsigned()),
        }
    }

    /// The elements' type. Plain bytes of the right size count as `wanted`, if NumPy has no such type.
    #[inline]
    pub(super) fn dtype(&self, wanted: Option<&'static Dtype>) -> PyResult<&'static Dtype> {
        let format =
            // SAFETY: a format is a C string.
            if self.0.format.is_null() { c"B" } else { unsafe { CStr::from_ptr(self.0.format) } };
        let (size, code) = (self.0.itemsize.cast_unsigned(), format.to_bytes());
        let found = match code
            .strip_prefix(b"<")
            .or(code.strip_prefix(b"="))
            .or(code.strip_prefix(b"@"))
            .unwrap_or(code)
        {
            [b'b' | b'h' | b'i' | b'l' | b'q' | b'n'] => Dtype::number(Kind::Signed, size),
            [b'B' | b'H' | b'I' | b'L' | b'Q' | b'N'] => Dtype::number(Kind::Unsigned, size),
            [b'e' | b'f' | b'd'] => Dtype::number(Kind::Float, size),
            b"Zf" | b"Zd" => Dtype::number(Kind::Complex, size),
            b"?" => Some(Dtype::bool()),
            [.., b'x'] => wanted.filter(|wanted| !wanted.is_in_numpy() && wanted.size == size),
            [b'>' | b'!', ..] => {
                return raise!(PyTypeError, "the array is big-endian: convert it with astype");
            }
            _ => None,
        };
        found.map_or_else(
            || raise!(PyTypeError, "symheap has no dtype for elements of the format {format:?}"),
            Ok,
        )
    }
}

impl Drop for ImportedBuffer {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the view has been filled, and is released once.
        Python::try_attach(|_| unsafe { ffi::PyBuffer_Release(&raw mut *self.0) });
    }
}

/// Lends this PE's elements of `sym`.
///
/// # Safety
/// `view` must be valid for writing.
pub(crate) unsafe fn export(
    sym: Bound<PySym>,
    view: *mut ffi::Py_buffer,
    flags: c_int,
) -> PyResult<()> {
    let (array, asks) = (sym.get(), |wanted| flags & wanted == wanted);
    let (dtype, layout) = (array.dtype, &array.layout);
    if array.is_on_device() {
        return raise!(PyBufferError, "the array lies on the GPU: use read(), or DLPack");
    }
    let needs_order = !asks(ffi::PyBUF_STRIDES)
        || asks(ffi::PyBUF_C_CONTIGUOUS)
        || asks(ffi::PyBUF_ANY_CONTIGUOUS);
    let is_ordered = layout.is_contiguous(dtype.size);
    if needs_order && !is_ordered
        || asks(ffi::PyBUF_F_CONTIGUOUS) && !(is_ordered && layout.axes().count() <= 1)
    {
        return raise!(PyBufferError, "the array is not contiguous");
    }
    let numbers = |flag, all: &[isize]| {
        if asks(flag) && !all.is_empty() { all.as_ptr().cast_mut() } else { ptr::null_mut() }
    };
    let mut filled = ffi::Py_buffer::new();
    filled.buf = array.local().ptr.cast();
    (filled.len, filled.itemsize) =
        ((layout.len() * dtype.size).cast_signed(), dtype.size.cast_signed());
    filled.ndim = if asks(ffi::PyBUF_ND) { layout.shape.len() as c_int } else { 1 };
    filled.format =
        if asks(ffi::PyBUF_FORMAT) { dtype.format.as_ptr().cast_mut() } else { ptr::null_mut() };
    // These lie in the object, which does not change, and which the view keeps alive.
    (filled.shape, filled.strides) =
        (numbers(ffi::PyBUF_ND, &layout.shape), numbers(ffi::PyBUF_STRIDES, &layout.strides));
    filled.obj = sym.into_ptr();
    // SAFETY: the caller vouches for it.
    unsafe { view.write(filled) };
    Ok(())
}
