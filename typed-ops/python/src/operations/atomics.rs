//! Atomic operations on one element.

use pyo3::prelude::*;
use symheap_core::memory::{Atomic, AtomicOp, Reply};
use symheap_core::ops::{Operation, check_len};

use crate::array::LocalArray;
use crate::call::{MemoryUse, PythonCall};
use crate::error::OrRaise;
use crate::sym::PySym;

pub(crate) enum AtomicOperand<'a, 'py> {
    Given(&'a Bound<'py, PyAny>),
    /// A constant of the spec.
    Whole(i8),
}

/// The last operand is the value, and one before it the value expected.
#[inline]
fn atomic(
    call: PythonCall,
    target: &PySym,
    op: AtomicOp,
    operands: &[AtomicOperand],
) -> PyResult<Atomic> {
    let dtype = call.accept(target.dtype)?;
    let bits = |operand: Option<&AtomicOperand>| match operand {
        Some(AtomicOperand::Given(value)) => dtype.bits(value),
        Some(AtomicOperand::Whole(n)) => Ok(dtype.scalar().whole(*n)),
        None => Ok(0),
    };
    let (value, expected) = operands.split_last().unzip();
    Ok(Atomic {
        op,
        scalar: dtype.scalar(),
        value: bits(value)?,
        compare: bits(expected.and_then(<[_]>::first))?,
    })
}

/// Gives the old value if it `fetches`.
#[inline]
pub(crate) fn apply<'py>(
    call: PythonCall<'_, 'py>,
    target: &PySym,
    op: AtomicOp,
    operands: &[AtomicOperand],
    fetches: bool,
    pe: usize,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    let reply = if fetches { Reply::Return } else { Reply::Discard };
    let operation = Operation::Atomic(
        target.only_element(call.name)?,
        atomic(call, target, op, operands)?,
        reply,
    );
    // SAFETY: there is no local side.
    let old = call.issue(MemoryUse::one_sided(0).with(target), |stream| unsafe {
        call.context.issue(call.name, operation, pe, stream)
    })?;
    fetches.then(|| target.dtype.value(call.py, old)).transpose()
}

pub(crate) fn fetch_into(
    call: PythonCall,
    old: &Bound<PyAny>,
    target: &PySym,
    op: AtomicOp,
    operands: &[AtomicOperand],
    pe: usize,
) -> PyResult<()> {
    let (atomic, old) =
        (atomic(call, target, op, operands)?, LocalArray::dest(old, Some(target.dtype))?);
    check_len(call.name, "`old`", old.len(), 1).or_raise()?;
    let uses = call.using(MemoryUse::one_sided(0).with(target), &old)?;
    let operation =
        Operation::Atomic(target.only_element(call.name)?, atomic, Reply::Store(old.local()));
    // SAFETY: `old` has an element, and is kept until the operation's completion.
    call.issue(uses, |stream| unsafe { call.context.issue(call.name, operation, pe, stream) })?;
    call.release(old, uses)
}

pub(crate) fn peek<'py>(
    call: PythonCall<'_, 'py>,
    word: &PySym,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    apply(call, word, AtomicOp::Fetch, &[], true, call.context.my_pe())
}
