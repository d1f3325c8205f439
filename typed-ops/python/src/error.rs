//! The engine's errors and refusals, as exceptions.

use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use symheap_core::base::{self, Checked};

pyo3::create_exception!(
    symheap,
    Error,
    PyRuntimeError,
    "A job, an allocation, a team or a GPU could not be had."
);

/// `Err` of this exception, with this message.
macro_rules! raise {
    ($exception:ident, $($message:tt)*) => {
        Err(::pyo3::exceptions::$exception::new_err(format!($($message)*)))
    };
}
pub(crate) use raise;

pub(crate) trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for Checked<T> {
    #[inline]
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|mistake| PyValueError::new_err(mistake.to_string()))
    }
}

impl<T> OrRaise<T> for base::Result<T> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| Error::new_err(error.to_string()))
    }
}
