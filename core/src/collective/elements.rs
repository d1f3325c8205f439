//! Evenly spaced elements in a buffer, and copies between two such.

use super::Task;
use crate::backend::gpu::GpuClient;
use crate::backend::network::NodeMemory;
use crate::memory::{Action, Completion, Dim, Grid, Local, Transfer};

/// Elements of `size` bytes that begin `step` bytes apart.
#[derive(Clone, Copy)]
pub(super) struct Elements<'a> {
    pub(super) first: Local<'a>,
    pub(super) size: usize,
    pub(super) step: usize,
}

impl<'a> Elements<'a> {
    pub(super) fn packed(first: Local<'a>, size: usize) -> Self {
        Self { first, size, step: size }
    }

    pub(super) fn skip(self, count: usize) -> Self {
        Self { first: self.first.skip(count * self.step), ..self }
    }

    /// The bytes from the first of `count` to the end of the last.
    pub(super) fn span(self, count: usize) -> usize {
        count.checked_sub(1).map_or(0, |gaps| gaps * self.step + self.size)
    }

    /// # Safety
    /// Both must be valid for `count` elements, of one size.
    #[inline]
    pub(super) unsafe fn copy_from(self, task: &Task, from: Elements, count: usize) {
        // SAFETY: the caller vouches for both.
        unsafe {
            if self.step == self.size && from.step == self.size {
                return task.node().copy(self.first, from.first, count * self.size);
            }
            self.start_copy_from(task, from, count);
        }
        task.node().complete_gpu();
    }

    /// [`Self::copy_from`] that does not wait for the GPU.
    pub(super) unsafe fn start_copy_from(self, task: &Task, from: Elements, count: usize) {
        if self.first.ptr == from.first.ptr && self.step == from.step {
            return;
        }
        let dim = Dim { count, remote: self.step, local: from.step.cast_signed() };
        let grid = Grid::new(self.size, std::iter::once(dim)).expect("the sizes have been checked");
        let (pattern, completion) = (grid.pattern(), Completion::Deferred);
        let put = Transfer { action: Action::Put, pattern, local: from.first, completion };
        // SAFETY: the caller vouches for both.
        task.node().expect(unsafe { task.node().apply(GpuClient::Program, self.first, put) });
    }
}
