//! Collectives. They take their arrays as flat, with the last axis fastest.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use symheap_core::base::scalar::Operator;
use symheap_core::collective::Reduction;
use symheap_core::ops::{self, CallerBuffer, Collective};

use super::transfers::forward;
use crate::array::{LocalArray, helper};
use crate::call::{MemoryUse, PythonCall};
use crate::dtype::DtypeArgument;
use crate::error::OrRaise;

/// A [`Collective`] that still lacks its type.
#[derive(Clone, Copy)]
pub(crate) enum CollectiveRequest {
    Broadcast(usize),
    Fcollect,
    Alltoall,
    /// With the strides of `dest` and of `source`, and the count.
    Alltoalls([usize; 2], usize),
    Reduce(Operator),
    ReduceScatter(Operator),
    Scan(Operator, bool),
}

impl CollectiveRequest {
    /// Both arrays must be contiguous, and of one type.
    fn run(self, call: PythonCall, dest: &LocalArray, source: &LocalArray) -> PyResult<()> {
        let (dtype, team) = (call.accept(dest.dtype)?, call.context.team());
        let (element, reduction) =
            (dtype.element(), |by| Reduction::new(dtype.plain().name, dtype.scalar(), by));
        let (collective, count) = match self {
            Self::Broadcast(root) => (Collective::Broadcast(element, root, true), dest.len()),
            Self::Fcollect => (Collective::Fcollect(element), source.len()),
            Self::Alltoall => {
                let count = ops::equal_parts(call.name, [dest.len(), source.len()], team.n_pes());
                (Collective::Alltoall(element, [1, 1]), count.or_raise()?)
            }
            Self::Alltoalls(strides, count) => {
                (Collective::Alltoall(element, strides.map(forward)), count)
            }
            Self::Reduce(by) => (Collective::Reduce(reduction(by)), dest.len()),
            Self::ReduceScatter(by) => (Collective::ReduceScatter(reduction(by)), dest.len()),
            Self::Scan(by, inclusive) => (Collective::Scan(reduction(by), inclusive), dest.len()),
        };
        let uses = call.using(call.using(MemoryUse::WAITS, dest)?, source)?;
        let buffers = [dest, source].map(LocalArray::buffer_for_engine);
        // SAFETY: both lengths are known. A stream's buffers are symmetric, and so outlast its work.
        call.issue(uses.on_stream_if(dest.heap().and(source.heap()).is_some()), |stream| unsafe {
            collective.run(team, call.name, buffers, count, stream)
        })
    }
}

/// With no `source`, it works in place.
pub(crate) fn run(
    call: PythonCall,
    request: CollectiveRequest,
    dest: &Bound<PyAny>,
    source: Option<&Bound<PyAny>>,
    dtype: Option<DtypeArgument>,
) -> PyResult<()> {
    let dest = LocalArray::packed(dest, dtype.map(|dtype| dtype.0), true)?;
    let source =
        source.map(|source| LocalArray::packed(source, Some(dest.dtype), false)).transpose()?;
    request.run(call, &dest, source.as_ref().unwrap_or(&dest))?;
    dest.write_back(call.py)
}

/// Gives the result as a number, or that of an fcollect as an array.
pub(crate) fn of_value<'py>(
    call: PythonCall<'_, 'py>,
    request: CollectiveRequest,
    value: &Bound<PyAny>,
    dtype: Option<DtypeArgument>,
) -> PyResult<Bound<'py, PyAny>> {
    let DtypeArgument(dtype) =
        dtype.map_or_else(|| helper(call.py, "dtype_of")?.call1((value,))?.extract(), Ok)?;
    let mut bits = dtype.bits(value)?;
    // SAFETY: the type has values, and the number outlives the collective.
    let own = unsafe { LocalArray::of_element(&raw mut bits, dtype) };
    if let CollectiveRequest::Fcollect = request {
        let (result, dest) =
            LocalArray::new_result(call.py, dtype, &[call.context.team().n_pes().cast_signed()])?;
        return request.run(call, &dest, &own).map(|()| result);
    }
    request.run(call, &own, &own)?;
    dtype.value(call.py, bits)
}

pub(crate) fn of_values<'py>(
    call: PythonCall<'_, 'py>,
    request: CollectiveRequest,
    values: &Bound<PyAny>,
    dtype: Option<DtypeArgument>,
) -> PyResult<Bound<'py, PyAny>> {
    let source = LocalArray::packed(values, dtype.map(|dtype| dtype.0), false)?;
    let (result, dest) = LocalArray::new_result(call.py, source.dtype, &source.layout.shape)?;
    request.run(call, &dest, &source).map(|()| result)
}

/// A collect, or with `counts` an alltoallv. With no `dest`, it gives a new array.
pub(crate) fn uneven<'py>(
    call: PythonCall<'_, 'py>,
    dest: Option<&Bound<PyAny>>,
    source: &Bound<PyAny>,
    counts: Option<&[usize]>,
    dtype: Option<DtypeArgument>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, wanted) = (call.py, dtype.map(|dtype| dtype.0));
    let dest = dest.map(|dest| LocalArray::packed(dest, wanted, true)).transpose()?;
    let source =
        LocalArray::packed(source, dest.as_ref().map(|dest| dest.dtype).or(wanted), false)?;
    let (dtype, team) = (call.accept(source.dtype)?, call.context.team());
    let uses = dest
        .iter()
        .chain([&source])
        .try_fold(MemoryUse::WAITS, |uses, array| call.using(uses, array))?;
    let made = std::cell::OnceCell::new();
    let room = |total: usize| -> CallerBuffer {
        let make = |py: Python| {
            LocalArray::new_result(py, dtype, &[total.cast_signed()])
                .map(|(result, array)| (result.unbind(), array))
        };
        // The engine ends the job over a panic here, since the collective is half done.
        dest.as_ref()
            .unwrap_or_else(|| {
                &made
                    .get_or_init(|| Python::attach(make).expect("there is no room for the result"))
                    .1
            })
            .buffer_for_engine()
    };
    let (from, len) = (source.buffer_for_engine(), source.len());
    // SAFETY: all lengths are known.
    let received = call.issue(uses, |_| unsafe {
        match counts {
            None => ops::collect(team, call.name, room, from, dtype.element(), len)
                .map(|total| vec![total]),
            Some(counts) => ops::alltoallv(team, call.name, room, from, dtype.element(), counts),
        }
    })?;
    dest.iter().try_for_each(|dest| dest.write_back(py))?;
    match (made.into_inner(), counts) {
        (Some((result, _)), _) => Ok(result.into_bound(py)),
        (None, Some(_)) => received.into_bound_py_any(py),
        (None, None) => received[0].into_bound_py_any(py),
    }
}
