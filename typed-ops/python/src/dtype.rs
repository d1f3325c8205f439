//! The spec's element types, and Python's numbers as their bits.

use std::ffi::CStr;

use half::{bf16, f16};
use num_complex::Complex64;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyString;
use symheap_core::base::scalar::{Kind, Scalar};
use symheap_core::collective::ElementType;

use crate::error::raise;

pub(crate) struct Dtype {
    pub(crate) index: usize,
    /// The index of the plain number with the same bits, or else its own.
    plain: usize,
    pub(crate) name: &'static str,
    pub(crate) kind: Kind,
    pub(crate) size: usize,
    pub(crate) align: usize,
    /// Its code in the buffer protocol.
    pub(crate) format: &'static CStr,
}

static TYPES: &[Dtype] = symheap_macros::python_types!();

/// The names of all element types.
#[pyfunction]
pub(crate) fn dtypes() -> Vec<&'static str> {
    TYPES.iter().map(|dtype| dtype.name).collect()
}

impl Dtype {
    fn named(name: &str) -> Option<&'static Self> {
        TYPES.iter().find(|dtype| dtype.name == name)
    }

    /// The plain number of this kind and size.
    #[inline]
    pub(crate) fn number(kind: Kind, size: usize) -> Option<&'static Self> {
        TYPES.iter().find(|dtype| (dtype.kind, dtype.size) == (kind, size)).map(Self::plain)
    }

    pub(crate) fn bool() -> &'static Self {
        TYPES.last().expect("the table ends with it")
    }

    /// Other libraries' arrays know only this of a type.
    #[inline]
    pub(crate) fn plain(&self) -> &'static Self {
        &TYPES[self.plain]
    }

    #[inline]
    pub(crate) fn has_same_bits(&self, other: &Self) -> bool {
        self.plain == other.plain
    }

    /// If not, NumPy sees an element as a `void` of its size.
    pub(crate) fn is_in_numpy(&self) -> bool {
        !self.format.to_bytes().ends_with(b"x")
    }

    pub(crate) fn numpy_name(&self) -> String {
        if self.is_in_numpy() { self.plain().name.into() } else { format!("V{}", self.size) }
    }

    #[inline]
    pub(crate) fn element(&self) -> ElementType {
        ElementType { name: self.plain().name, size: self.size }
    }

    /// The spec grants arithmetic and atomics only to types that have a `Scalar`.
    #[inline]
    pub(crate) fn scalar(&self) -> Scalar {
        Scalar { kind: self.kind, width: self.size as u8 }
    }

    /// Refuses a type whose values do not fit a `u128`.
    #[inline]
    pub(crate) fn check_has_values(&self) -> PyResult<()> {
        if self.size > size_of::<u128>() {
            return raise!(PyTypeError, "a {} is too large for a number: use an array", self.name);
        }
        Ok(())
    }

    /// The bits of the Python number `value`. A float is rounded, and an integer must fit.
    #[inline]
    pub(crate) fn bits(&self, value: &Bound<PyAny>) -> PyResult<u128> {
        self.check_has_values()?;
        let unused = 128 - 8 * self.size;
        let overflow = || raise!(PyOverflowError, "{value} does not fit the type {}", self.name);
        Ok(match (self.kind, self.size) {
            (Kind::Signed, _) => {
                let whole = if self.size <= 8 {
                    value.extract::<i64>()?.into()
                } else {
                    value.extract::<i128>()?
                };
                if whole << unused >> unused != whole {
                    return overflow();
                }
                whole.cast_unsigned() << unused >> unused
            }
            (Kind::Float, 2) => f16::from_f64(value.extract()?).to_bits().into(),
            (Kind::Float, 4) => value.extract::<f32>()?.to_bits().into(),
            (Kind::Float, _) => value.extract::<f64>()?.to_bits().into(),
            (Kind::Bfloat, _) => bf16::from_f64(value.extract()?).to_bits().into(),
            (Kind::Complex, size) => {
                let Complex64 { re, im } = value.extract()?;
                let part = |part: f64| {
                    if size == 8 { (part as f32).to_bits().into() } else { part.to_bits() }
                };
                u128::from(part(re)) | u128::from(part(im)) << (4 * size)
            }
            _ if self.has_same_bits(Self::bool()) => value.is_truthy()?.into(),
            _ => {
                let whole = if self.size <= 8 {
                    value.extract::<u64>()?.into()
                } else {
                    value.extract::<u128>()?
                };
                if whole << unused >> unused != whole {
                    return overflow();
                }
                whole
            }
        })
    }

    /// The inverse of [`Self::bits`].
    #[inline]
    pub(crate) fn value<'py>(&self, py: Python<'py>, bits: u128) -> PyResult<Bound<'py, PyAny>> {
        let unused = 128 - 8 * self.size;
        let (signed, single) =
            ((bits << unused).cast_signed() >> unused, |bits| f32::from_bits(bits as u32));
        match (self.kind, self.size) {
            (Kind::Signed, ..=8) => (signed as i64).into_bound_py_any(py),
            (Kind::Signed, _) => signed.into_bound_py_any(py),
            (Kind::Float, 2) => f16::from_bits(bits as u16).to_f64().into_bound_py_any(py),
            (Kind::Float, 4) => single(bits).into_bound_py_any(py),
            (Kind::Float, _) => f64::from_bits(bits as u64).into_bound_py_any(py),
            (Kind::Bfloat, _) => bf16::from_bits(bits as u16).to_f64().into_bound_py_any(py),
            (Kind::Complex, 8) => {
                Complex64::new(single(bits).into(), single(bits >> 32).into()).into_bound_py_any(py)
            }
            (Kind::Complex, _) => {
                let [re, im] = [bits, bits >> 64].map(|part| f64::from_bits(part as u64));
                Complex64::new(re, im).into_bound_py_any(py)
            }
            _ if self.has_same_bits(Self::bool()) => (bits != 0).into_bound_py_any(py),
            (_, ..=8) => (bits as u64).into_bound_py_any(py),
            _ => bits.into_bound_py_any(py),
        }
    }
}

/// A type's name, or whatever NumPy or PyTorch takes for a dtype.
#[derive(Clone, Copy)]
pub(crate) struct DtypeArgument(pub(crate) &'static Dtype);

impl FromPyObject<'_, '_> for DtypeArgument {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if let Some(dtype) =
            object.cast::<PyString>().ok().and_then(|name| Dtype::named(name.to_str().ok()?))
        {
            return Ok(Self(dtype));
        }
        let name: String =
            crate::array::helper(object.py(), "dtype_name")?.call1((object,))?.extract()?;
        Dtype::named(&name).map_or_else(
            || raise!(PyTypeError, "there is no dtype {name:?}; there are {}", dtypes().join(", ")),
            |dtype| Ok(Self(dtype)),
        )
    }
}
