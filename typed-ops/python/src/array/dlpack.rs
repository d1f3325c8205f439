//! DLPack, by which PyTorch, CuPy and others share memory on any device. The structures are those of `dlpack.h`.

use std::ffi::{CStr, c_void};
use std::sync::Arc;
use std::{ptr, slice};

use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyCapsule};
use pyo3::{ffi, intern};
use symheap_core::base::scalar::Kind;
use symheap_core::runtime::Job;

use super::ArrayLayout;
use crate::dtype::Dtype;
use crate::error::raise;
use crate::sym::{PySym, SymBlock};

/// A kind of memory, and a device's number.
pub(crate) type DlpackDevice = (i32, i32);

pub(crate) const CPU: DlpackDevice = (1, 0);
const CUDA: i32 = 2;
const ROCM: i32 = 10;
/// The processor's memory, also where CUDA or ROCm has pinned it.
const HOST_KINDS: [i32; 3] = [CPU.0, 3, 11];

const CODES: [(u8, Kind); 5] = [
    (0, Kind::Signed),
    (1, Kind::Unsigned),
    (2, Kind::Float),
    (4, Kind::Bfloat),
    (5, Kind::Complex),
];
const OPAQUE: u8 = 3;
const BOOL: u8 = 6;

const NAME: &CStr = c"dltensor";
const VERSIONED_NAME: &CStr = c"dltensor_versioned";

#[derive(Clone, Copy)]
#[repr(C)]
struct DlTensor {
    data: *mut c_void,
    device: [i32; 2],
    ndim: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const isize,
    /// In elements.
    strides: *const isize,
    byte_offset: usize,
}

#[repr(C)]
struct DlManagedTensor {
    tensor: DlTensor,
    context: *mut c_void,
    deleter: unsafe extern "C" fn(*mut c_void),
}

#[repr(C)]
struct DlManagedTensorVersioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: unsafe extern "C" fn(*mut c_void),
    flags: u64,
    tensor: DlTensor,
}

/// The GPU of `job`, if it is open.
pub(crate) fn gpu_of(job: &Job) -> Option<DlpackDevice> {
    job.gpu_ordinal().map(|(ordinal, is_hip)| (if is_hip { ROCM } else { CUDA }, ordinal))
}

/// Another library's array.
pub(super) struct ImportedTensor {
    pub(super) first: *mut u8,
    /// Its GPU, unless it lies in host memory.
    pub(super) gpu: Option<DlpackDevice>,
    pub(super) dtype: &'static Dtype,
    pub(super) layout: ArrayLayout,
    /// It keeps the memory alive. Nobody takes its tensor over, so its own destructor gives that back.
    pub(super) capsule: Py<PyCapsule>,
}

impl ImportedTensor {
    /// `None` if `object` does not have the protocol.
    pub(super) fn of(object: &Bound<PyAny>) -> PyResult<Option<Self>> {
        let py = object.py();
        let Some(device) = object.getattr_opt(intern!(py, "__dlpack_device__"))? else {
            return Ok(None);
        };
        let device: DlpackDevice = device.call0()?.extract()?;
        let gpu = Some(device).filter(|(kind, _)| !HOST_KINDS.contains(kind));
        // The producer need not wait for its stream, since the operation follows that stream anyway.
        let keywords = gpu.map(|_| [("stream", -1)].into_py_dict(py)).transpose()?;
        let capsule = object
            .call_method(intern!(py, "__dlpack__"), (), keywords.as_ref())?
            .cast_into::<PyCapsule>()?;
        // SAFETY: a capsule of this name holds a managed tensor.
        let tensor = unsafe {
            capsule.pointer_checked(Some(NAME))?.cast::<DlManagedTensor>().as_ref().tensor
        };
        let (code, size) = (tensor.code, usize::from(tensor.bits / 8));
        let kind = CODES.iter().find(|entry| entry.0 == code).map(|entry| entry.1);
        let dtype = if code == BOOL {
            Some(Dtype::bool())
        } else {
            kind.and_then(|kind| Dtype::number(kind, size))
        };
        let Some(dtype) = dtype.filter(|_| tensor.lanes == 1) else {
            return raise!(
                PyTypeError,
                "symheap has no dtype for DLPack's code {code} with {} bits",
                tensor.bits
            );
        };
        let numbers = |first: *const isize| {
            (!first.is_null())
                // SAFETY: each of these that is not null has a number for each axis.
                .then(|| unsafe { slice::from_raw_parts(first, tensor.ndim as usize) })
        };
        let mut layout = ArrayLayout::contiguous(numbers(tensor.shape).unwrap_or_default(), size);
        if let Some(strides) = numbers(tensor.strides) {
            layout.strides =
                strides.iter().map(|stride| stride.saturating_mul(size.cast_signed())).collect();
        }
        let first = tensor.data.cast::<u8>().wrapping_add(tensor.byte_offset);
        Ok(Some(Self { first, gpu, dtype, layout, capsule: capsule.unbind() }))
    }
}

/// A managed tensor of either form, followed by what it points to.
#[repr(C)]
struct ExportedTensor<Managed> {
    managed: Managed,
    _axes: [Vec<isize>; 2],
    /// Not the Python object: a consumer may give the tensor back on any thread, or after the interpreter's end.
    _block: Arc<SymBlock>,
}

unsafe extern "C" fn delete<Managed>(managed: *mut c_void) {
    // SAFETY: `export` has boxed it, and its consumer or its capsule calls this once.
    drop(unsafe { Box::from_raw(managed.cast::<ExportedTensor<Managed>>()) });
}

/// A consumer renames the capsule, and then calls the deleter itself.
unsafe extern "C" fn delete_unless_consumed(capsule: *mut ffi::PyObject) {
    // SAFETY: the name tells which form `export` has put in.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, NAME.as_ptr()) != 0 {
            delete::<DlManagedTensor>(ffi::PyCapsule_GetPointer(capsule, NAME.as_ptr()));
        } else if ffi::PyCapsule_IsValid(capsule, VERSIONED_NAME.as_ptr()) != 0 {
            delete::<DlManagedTensorVersioned>(ffi::PyCapsule_GetPointer(
                capsule,
                VERSIONED_NAME.as_ptr(),
            ));
        }
    }
}

/// A capsule with this PE's elements of `sym`, which keeps them alive.
pub(crate) fn export<'py>(
    py: Python<'py>,
    sym: &PySym,
    is_versioned: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let (dtype, (kind, ordinal)) = (sym.dtype, sym.device());
    let code = CODES.iter().find(|entry| entry.1 == dtype.kind).map(|entry| entry.0);
    let code = code.unwrap_or(if dtype.has_same_bits(Dtype::bool()) { BOOL } else { OPAQUE });
    let Ok(bits) = u8::try_from(8 * dtype.size) else {
        return raise!(PyBufferError, "DLPack has no elements of {} bytes", dtype.size);
    };
    let in_elements = sym.layout.strides.iter().map(|stride| stride / dtype.size.cast_signed());
    let axes = [sym.layout.shape.to_vec(), in_elements.collect()];
    let tensor = DlTensor {
        data: sym.local().ptr.cast(),
        device: [kind, ordinal],
        ndim: axes[0].len() as i32,
        code,
        bits,
        lanes: 1,
        shape: axes[0].as_ptr(),
        strides: axes[1].as_ptr(),
        byte_offset: 0,
    };
    let (context, block) = (ptr::null_mut(), sym.block.clone());
    let (exported, name): (*mut c_void, _) = if is_versioned {
        let deleter = delete::<DlManagedTensorVersioned>;
        let managed =
            DlManagedTensorVersioned { version: [1, 0], context, deleter, flags: 0, tensor };
        (
            Box::into_raw(Box::new(ExportedTensor { managed, _axes: axes, _block: block })).cast(),
            VERSIONED_NAME,
        )
    } else {
        let managed = DlManagedTensor { tensor, context, deleter: delete::<DlManagedTensor> };
        (
            Box::into_raw(Box::new(ExportedTensor { managed, _axes: axes, _block: block })).cast(),
            NAME,
        )
    };
    // SAFETY: the name is static, and the call gives a new reference or sets an error.
    unsafe {
        Bound::from_owned_ptr_or_err(
            py,
            ffi::PyCapsule_New(exported, name.as_ptr(), Some(delete_unless_consumed)),
        )
    }
}
