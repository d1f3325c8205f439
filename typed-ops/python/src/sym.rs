//! Symmetric arrays, and views of them.

use std::ffi::c_int;
use std::sync::Arc;

use pyo3::basic::CompareOp;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use symheap_core::base::HeapKind;
use symheap_core::heap::Block;
use symheap_core::memory::{Addr, Local};

use crate::array::dlpack::{self, DlpackDevice};
use crate::array::{ArrayLayout, LocalArray, buffer, helper};
use crate::call::Method;
use crate::dtype::{Dtype, DtypeArgument};
use crate::error::raise;
use crate::handle::HandleState;
use crate::operations::transfers::{Direction, RemoteSide};

/// An allocation. Dropping it waits for nobody.
pub(crate) struct SymBlock {
    pub(crate) block: Block,
    /// For a PE's strided copies to and from its own elements.
    pub(crate) own: HandleState,
}

/// A symmetric array, or a view of one. It has the same shape on every PE.
///
/// Indexing gives a view, also of one element. An operation takes a view and a PE, and the array's own methods
/// use this PE's elements. NumPy, PyTorch and CuPy see those without a copy, and keep them alive.
#[pyclass(name = "Sym", module = "symheap", frozen)]
pub(crate) struct PySym {
    pub(crate) block: Arc<SymBlock>,
    /// Bytes from the block's start to the first element. All elements lie within the block.
    offset: usize,
    pub(crate) dtype: &'static Dtype,
    pub(crate) layout: ArrayLayout,
}

impl PySym {
    /// `block` must have room for an array of `shape`.
    pub(crate) fn new(block: SymBlock, dtype: &'static Dtype, shape: &[isize]) -> Self {
        Self {
            block: block.into(),
            offset: 0,
            dtype,
            layout: ArrayLayout::contiguous(shape, dtype.size),
        }
    }

    fn view(&self, layout: ArrayLayout, shift: isize) -> Self {
        // An empty array has no element to go to.
        let shift = if layout.len() == 0 { 0 } else { shift };
        Self {
            block: self.block.clone(),
            offset: self.offset.wrapping_add_signed(shift),
            dtype: self.dtype,
            layout,
        }
    }

    #[inline]
    pub(crate) fn addr(&self) -> Addr<'_> {
        self.block.block.addr().skip(self.offset)
    }

    /// This PE's first element.
    #[inline]
    pub(crate) fn local(&self) -> Local<'_> {
        self.addr().expect_local(0)
    }

    #[inline]
    pub(crate) fn heap_kind(&self) -> HeapKind {
        self.block.block.kind()
    }

    #[inline]
    pub(crate) fn is_on_device(&self) -> bool {
        self.heap_kind() == HeapKind::Device
    }

    pub(crate) fn device(&self) -> DlpackDevice {
        dlpack::gpu_of(self.block.own.context.job())
            .filter(|_| self.is_on_device())
            .unwrap_or(dlpack::CPU)
    }

    /// The address of its one element. `call` refuses any other view.
    #[inline]
    pub(crate) fn only_element(&self, call: &str) -> PyResult<Addr<'_>> {
        match self.layout.len() {
            1 => Ok(self.addr()),
            _ => raise!(
                PyValueError,
                "{call} needs one element, but the view has the shape {}",
                self.layout.describe()
            ),
        }
    }

    /// The number of its elements. `call` refuses a view with gaps.
    #[inline]
    pub(crate) fn contiguous_len(&self, call: &str) -> PyResult<usize> {
        match self.layout.is_contiguous(self.dtype.size) {
            true => Ok(self.layout.len()),
            false => raise!(PyValueError, "{call} needs a contiguous view of symmetric memory"),
        }
    }

    pub(crate) fn write_array(&self, py: Python, mut source: LocalArray) -> PyResult<()> {
        if source.layout.shape.is_empty() {
            let shape = self.layout.shape.clone();
            source.layout = ArrayLayout { strides: shape.iter().map(|_| 0).collect(), shape };
        }
        self.copy(py, Direction::Put, source)
    }

    /// Copies between this PE's elements and `other`, completely.
    fn copy(&self, py: Python, direction: Direction, other: LocalArray) -> PyResult<()> {
        static READ: Method = Method::on_host("read");
        static WRITE: Method = Method::on_host("write");
        let (own, reads) = (&self.block.own, matches!(direction, Direction::Get));
        let call = own.call(py, if reads { &READ } else { &WRITE });
        let is_run = self.layout.is_contiguous(self.dtype.size) && other.is_contiguous();
        if !(is_run
            && other.gpu().is_none()
            && other.heap().is_none()
            && other.layout.shape == self.layout.shape)
        {
            RemoteSide::new(call, direction, self, own.context.my_pe())?.with_array(other)?;
            return own.job.detached(py, || own.context.quiet(call.name));
        }
        if self.is_on_device() && !own.context.job().is_finished() {
            call.await_stream()?;
        }
        let (host, len) = (other.local().ptr, other.len() * self.dtype.size);
        // SAFETY: both sides have that many bytes.
        own.job.detached(py, || unsafe {
            if reads { self.addr().read(host, len) } else { self.addr().write(host, len) }
        })
    }
}

#[pymethods]
impl PySym {
    /// The number of elements along each axis.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.layout.shape)
    }

    /// The number of axes.
    #[getter]
    fn ndim(&self) -> usize {
        self.layout.shape.len()
    }

    /// The number of elements on each PE.
    #[getter]
    fn size(&self) -> usize {
        self.layout.len()
    }

    /// The name of the elements' type.
    #[getter(dtype)]
    fn dtype_name(&self) -> &'static str {
        self.dtype.name
    }

    /// The bytes in an element.
    #[getter]
    fn itemsize(&self) -> usize {
        self.dtype.size
    }

    /// The kind of memory that it lies in.
    #[getter]
    fn heap(&self) -> String {
        self.heap_kind().to_string()
    }

    /// A view of one element, counted with the last axis fastest.
    fn at(&self, index: isize) -> PyResult<Self> {
        Ok(self.view(ArrayLayout::default(), self.layout.flat_index(index)?))
    }

    /// A view of the same elements in another shape, of which one count may be -1.
    #[pyo3(signature = (*shape))]
    fn reshape(&self, shape: &Bound<PyTuple>) -> PyResult<Self> {
        let len = self.contiguous_len("reshape")?;
        let shape: Vec<isize> =
            helper(shape.py(), "resolve_shape")?.call1((shape, len))?.extract()?;
        let layout = ArrayLayout::contiguous(&shape, self.dtype.size);
        if layout.len() != len || shape.iter().any(|&count| count < 0) {
            return raise!(
                PyValueError,
                "reshape of {len} elements to the shape {}",
                layout.describe()
            );
        }
        Ok(self.view(layout, 0))
    }

    /// A view of the same bytes as elements of `dtype`. It is flat unless they have the same size.
    fn cast(&self, dtype: DtypeArgument) -> PyResult<Self> {
        let (DtypeArgument(dtype), mut layout) = (dtype, self.layout.clone());
        if dtype.size != self.dtype.size {
            let bytes = self.contiguous_len("cast")? * self.dtype.size;
            if !bytes.is_multiple_of(dtype.size) {
                return raise!(
                    PyValueError,
                    "cast of {bytes} bytes to {}, which has {}",
                    dtype.name,
                    dtype.size
                );
            }
            layout = ArrayLayout::contiguous(&[(bytes / dtype.size).cast_signed()], dtype.size);
        }
        if !self.local().ptr.addr().is_multiple_of(dtype.align) {
            return raise!(
                PyValueError,
                "cast to {} of a view that is not aligned to {} bytes",
                dtype.name,
                dtype.align
            );
        }
        Ok(Self { dtype, ..self.view(layout, 0) })
    }

    /// A copy of this PE's elements as a NumPy array, or as a number if the view has no axes.
    fn read<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        if self.layout.shape.is_empty() && self.dtype.check_has_values().is_ok() {
            let mut bits = 0_u128;
            // SAFETY: the number has room for an element, and outlives the copy.
            self.copy(py, Direction::Get, unsafe {
                LocalArray::of_element(&raw mut bits, self.dtype)
            })?;
            return self.dtype.value(py, bits);
        }
        let (copy, dest) = LocalArray::new_result(py, self.dtype, &self.layout.shape)?;
        self.copy(py, Direction::Get, dest).map(|()| copy)
    }

    /// Sets this PE's elements to those of `source`, or all to one number. It is complete on return.
    fn write(&self, source: &Bound<PyAny>) -> PyResult<()> {
        self.write_array(source.py(), LocalArray::source(source, Some(self.dtype))?)
    }

    fn __getitem__(&self, key: &Bound<PyAny>) -> PyResult<Self> {
        self.layout.index(key).map(|(layout, shift)| self.view(layout, shift))
    }

    fn __setitem__(&self, key: &Bound<PyAny>, source: &Bound<PyAny>) -> PyResult<()> {
        self.__getitem__(key)?.write(source)
    }

    fn __len__(&self) -> PyResult<usize> {
        self.layout.shape.first().map_or_else(
            || raise!(PyTypeError, "a view of one element has no length"),
            |count| Ok(count.cast_unsigned()),
        )
    }

    // By default `flag[0] == 1` would be false, and `flag` true, whatever the elements are.
    fn __richcmp__(&self, _other: &Bound<PyAny>, _op: CompareOp) -> PyResult<bool> {
        self.__bool__()
    }

    fn __bool__(&self) -> PyResult<bool> {
        raise!(PyTypeError, "a Sym is a view, and no value: use its read()")
    }

    fn __repr__(&self) -> String {
        format!(
            "Sym({} of {} in the {} heap)",
            self.layout.describe(),
            self.dtype.name,
            self.heap_kind()
        )
    }

    unsafe fn __getbuffer__(
        this: Bound<Self>,
        view: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        // SAFETY: Python passes a view to fill.
        unsafe { buffer::export(this, view, flags) }
    }

    /// NumPy tries this when the buffer is refused, and would otherwise make an array of views.
    #[pyo3(signature = (dtype = None, copy = None))]
    fn __array__<'py>(
        this: &Bound<'py, Self>,
        dtype: Option<Bound<'py, PyAny>>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        helper(this.py(), "view_of_buffer")?.call1((this, dtype, copy))
    }

    fn __dlpack_device__(&self) -> DlpackDevice {
        self.device()
    }

    #[pyo3(signature = (*, stream = None, max_version = None, dl_device = None, copy = None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<isize>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<DlpackDevice>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        if copy == Some(true) || dl_device.is_some_and(|device| device != self.device()) {
            return raise!(
                PyBufferError,
                "a Sym is lent where it lies, and not copied: use its read()"
            );
        }
        if self.is_on_device() && stream != Some(-1) {
            self.block.own.job.streams.await_others(py, &self.block.own.job, stream)?;
        }
        dlpack::export(py, self, max_version.is_some_and(|(major, _)| major >= 1))
    }
}
