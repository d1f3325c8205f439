//! Waits and tests on this PE's own elements.

use pyo3::prelude::*;
use symheap_core::ops::{Condition, Goal, WaitSet, check_len};

use crate::arguments::PyCmp;
use crate::array::helper;
use crate::call::{MemoryUse, PythonCall};
use crate::error::OrRaise;
use crate::sym::PySym;

fn condition(
    call: PythonCall,
    word: &PySym,
    cmp: PyCmp,
    value: &Bound<PyAny>,
) -> PyResult<Condition> {
    let dtype = call.accept(word.dtype)?;
    Ok(Condition { scalar: dtype.scalar(), cmp: cmp.into(), value: dtype.bits(value)? })
}

/// Gives the value that it saw, unless a stream does the waiting.
pub(crate) fn wait<'py>(
    call: PythonCall<'_, 'py>,
    word: &PySym,
    cmp: PyCmp,
    value: &Bound<PyAny>,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    let (at, until) = (word.only_element(call.name)?, condition(call, word, cmp, value)?);
    let seen = call.issue(MemoryUse::WAITS.with(word), |stream| match stream {
        Some(stream) => stream.wait(call.context, call.name, at, until).map(|()| None),
        None => call.context.wait_until(call.name, at, until).map(Some),
    })?;
    seen.map(|bits| word.dtype.value(call.py, bits)).transpose()
}

pub(crate) fn test(
    call: PythonCall,
    word: &PySym,
    cmp: PyCmp,
    value: &Bound<PyAny>,
) -> PyResult<bool> {
    let (at, condition) = (word.only_element(call.name)?, condition(call, word, cmp, value)?);
    call.issue(MemoryUse::WAITS.with(word), |_| call.context.test(call.name, at, condition))
}

pub(crate) struct WatchedWords<'a, 'py> {
    pub(crate) words: &'a PySym,
    pub(crate) skip: Option<Vec<bool>>,
    pub(crate) cmp: PyCmp,
    /// One number, or if it `has_each` one for each word.
    pub(crate) values: &'a Bound<'py, PyAny>,
    pub(crate) has_each: bool,
    pub(crate) blocks: bool,
}

impl WatchedWords<'_, '_> {
    /// Says whether `goal` is met, and by which words.
    fn watch(self, call: PythonCall, goal: Goal) -> PyResult<(bool, Vec<usize>)> {
        let Self { words, skip, cmp, values, has_each, blocks } = self;
        let (dtype, count) = (call.accept(words.dtype)?, words.contiguous_len(call.name)?);
        check_len(call.name, "`skip`", skip.as_ref().map_or(count, Vec::len), count).or_raise()?;
        let numbers = match has_each {
            true => helper(call.py, "flatten")?.call1((values,))?.get_item(1)?.extract()?,
            false => vec![values.clone()],
        };
        let bits = numbers.iter().map(|number| dtype.bits(number)).collect::<PyResult<Vec<_>>>()?;
        check_len(call.name, "`values`", if has_each { bits.len() } else { count }, count)
            .or_raise()?;
        let value = |index: usize| {
            skip.as_ref()
                .is_none_or(|skip| !skip[index])
                .then(|| bits[if has_each { index } else { 0 }])
        };
        let (set, mut found) = (
            WaitSet {
                at: words.addr(),
                scalar: dtype.scalar(),
                count,
                cmp: cmp.into(),
                value: &value,
            },
            Vec::new(),
        );
        let is_met = call.issue(MemoryUse::WAITS.with(words), |_| {
            call.context.wait_for_set(call.name, set, goal, blocks, &mut |index| found.push(index))
        })?;
        Ok((is_met, found))
    }

    pub(crate) fn all(self, call: PythonCall) -> PyResult<bool> {
        Ok(self.watch(call, Goal::All)?.0)
    }

    pub(crate) fn any(self, call: PythonCall) -> PyResult<Option<usize>> {
        Ok(self.watch(call, Goal::Any)?.1.pop())
    }

    pub(crate) fn some(self, call: PythonCall) -> PyResult<Vec<usize>> {
        Ok(self.watch(call, Goal::Some)?.1)
    }
}
