//! ndarray's views as the local side of a strided transfer. Their strides may be negative.

use bytemuck::Pod;
use ndarray::{ArrayView, ArrayViewMut, Dimension};
use symheap_core::memory::Local;

use crate::buffer::sealed::{Array, Outlasts, ReadableArray, Strides, WritableArray};
use crate::{Scope, StridedDest, StridedSource};

fn array<'a, T>(first: *const T, shape: &'a [usize], strides: &'a [isize]) -> Array<'a> {
    Array {
        first: Local::private(first),
        len: usize::MAX,
        shape,
        strides: Strides::Signed(strides),
    }
}

impl<T: Pod, D: Dimension> ReadableArray<T> for ArrayView<'_, T, D> {
    fn readable_array(&self) -> Array<'_> {
        array(self.as_ptr(), self.shape(), self.strides())
    }
}

impl<T: Pod, D: Dimension> WritableArray<T> for ArrayViewMut<'_, T, D> {
    fn writable_array(&mut self) -> Array<'_> {
        array(self.as_mut_ptr(), self.shape(), self.strides())
    }
}

impl<T: Pod, D: Dimension> StridedSource<T> for ArrayView<'_, T, D> {}
impl<T: Pod, D: Dimension> StridedDest<T> for ArrayViewMut<'_, T, D> {}
impl<'a: 'env, 'env, T, D> Outlasts<Scope<'env>> for ArrayView<'a, T, D> {}
impl<'a: 'env, 'env, T, D> Outlasts<Scope<'env>> for ArrayViewMut<'a, T, D> {}
