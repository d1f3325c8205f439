//! Where the elements of an N-dimensional array lie.

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyEllipsis, PySlice, PyTuple};
use smallvec::SmallVec;

use crate::error::raise;

/// A number for each axis, as the buffer protocol and DLPack have them.
pub(crate) type PerAxis = SmallVec<[isize; 4]>;

#[derive(Clone, Default)]
pub(crate) struct ArrayLayout {
    pub(crate) shape: PerAxis,
    /// In bytes.
    pub(crate) strides: PerAxis,
}

impl ArrayLayout {
    /// Elements of `size` bytes with no gaps, the last axis fastest.
    pub(crate) fn contiguous(shape: &[isize], size: usize) -> Self {
        let (mut strides, mut stride) = (PerAxis::from_slice(shape), size.cast_signed());
        for axis in strides.iter_mut().rev() {
            (*axis, stride) = (stride, stride.saturating_mul(*axis));
        }
        Self { shape: shape.into(), strides }
    }

    /// The number of elements.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.shape.iter().fold(1, |len, &count| len.saturating_mul(count.cast_unsigned()))
    }

    /// The count and the stride of each axis that does not have just one step, innermost first.
    #[inline]
    pub(crate) fn axes(&self) -> impl Iterator<Item = (isize, isize)> + Clone {
        self.shape
            .iter()
            .copied()
            .zip(self.strides.iter().copied())
            .rev()
            .filter(|&(count, _)| count != 1)
    }

    #[inline]
    pub(crate) fn is_contiguous(&self, size: usize) -> bool {
        let follows = |expected: isize, (count, stride)| {
            (stride == expected).then(|| expected.saturating_mul(count))
        };
        self.axes().try_fold(size.cast_signed(), follows).is_some() || self.len() == 0
    }

    /// The shape as Python prints it.
    pub(crate) fn describe(&self) -> String {
        let counts: Vec<_> = self.shape.iter().map(isize::to_string).collect();
        format!("({}{})", counts.join(", "), if counts.len() == 1 { "," } else { "" })
    }

    /// The view that NumPy's basic indexing gives for `key`, and the bytes to its first element.
    pub(crate) fn index(&self, key: &Bound<PyAny>) -> PyResult<(Self, isize)> {
        let keys: SmallVec<[_; 4]> = key
            .cast::<PyTuple>()
            .map_or_else(|_| std::iter::once(key.clone()).collect(), |keys| keys.iter().collect());
        let given =
            keys.iter().filter(|key| !key.is_instance_of::<PyEllipsis>() && !key.is_none()).count();
        let Some(mut left_out) = self.shape.len().checked_sub(given) else {
            return raise!(
                PyIndexError,
                "{given} indices, but the array has the shape {}",
                self.describe()
            );
        };
        let (mut view, mut shift) = (Self::default(), 0);
        let mut axes = self.shape.iter().copied().zip(self.strides.iter().copied());
        for key in &keys {
            if key.is_instance_of::<PyEllipsis>() {
                axes.by_ref().take(std::mem::take(&mut left_out)).for_each(|axis| view.push(axis));
                continue;
            }
            if key.is_none() {
                view.push((1, 0));
                continue;
            }
            let (count, stride) = axes.next().expect("the keys have been counted");
            if let Ok(slice) = key.cast::<PySlice>() {
                let steps = slice.indices(count)?;
                shift += if steps.slicelength > 0 { steps.start * stride } else { 0 };
                view.push((
                    steps.slicelength.cast_signed(),
                    if steps.slicelength > 1 { stride * steps.step } else { stride },
                ));
            } else if key.is_instance_of::<PyBool>() {
                return raise!(PyTypeError, "an index must be an integer or a slice");
            } else {
                shift += within(key.extract()?, count)? * stride;
            }
        }
        axes.for_each(|axis| view.push(axis));
        Ok((view, shift))
    }

    /// The bytes to element `index`, counted with the last axis fastest.
    pub(crate) fn flat_index(&self, index: isize) -> PyResult<isize> {
        let step = |(rest, shift), (count, stride)| (rest / count, shift + rest % count * stride);
        Ok(self.axes().fold((within(index, self.len().cast_signed())?, 0), step).1)
    }

    fn push(&mut self, (count, stride): (isize, isize)) {
        self.shape.push(count);
        self.strides.push(stride);
    }
}

/// A negative `index` counts from the end.
fn within(index: isize, count: isize) -> PyResult<isize> {
    if !(-count..count).contains(&index) {
        return raise!(PyIndexError, "index {index}, but there are {count} elements");
    }
    Ok(if index < 0 { index + count } else { index })
}
