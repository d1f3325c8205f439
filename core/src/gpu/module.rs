//! The program's own kernels, compiled at run time.

use std::ffi::{CString, c_void};
use std::sync::Arc;

use super::runtime::{self, Handle, Shape, Source, failure};
use super::{HEADERS, Stream};
use crate::Result;
use crate::job::Job;

/// Compiled kernels, loaded on this PE's card until the job ends.
#[derive(Clone)]
pub struct Module {
    job: Arc<Job>,
    handle: Handle,
}

/// One kernel of a [`Module`].
#[derive(Clone)]
pub struct Function {
    job: Arc<Job>,
    handle: Handle,
}

/// Calls `work` with `text` as a source that may include `headers` and the engine's own.
fn with_headers<T>(text: &str, headers: &[(&str, &str)], work: impl FnOnce(&Source) -> T) -> T {
    work(&Source { name: "kernel.cu", text, headers: &[HEADERS, headers].concat() })
}

/// The machine code of `text` for `architecture`, by the compiler of `back_end`. It takes no card.
pub fn compile_for(
    back_end: &str,
    architecture: &str,
    text: &str,
    headers: &[(&str, &str)],
) -> Result<Vec<u8>> {
    let compile = runtime::named(back_end)
        .map_err(|_| failure(format!("this build has no feature `{back_end}`")))?
        .compile;
    with_headers(text, headers, |source| compile(source, architecture))
}

impl Module {
    /// Compiles `text`, which may include `headers` and the engine's own.
    #[track_caller]
    pub fn compile(
        job: &Arc<Job>,
        call: &str,
        text: &str,
        headers: &[(&str, &str)],
    ) -> Result<Self> {
        let link = job.link(call);
        let handle = with_headers(text, headers, |source| link.gpu.card.module(source))?;
        // SAFETY: the module is loaded. One that does not use the device library has no state.
        if let Ok(state) = unsafe { link.gpu.card.runtime.variable(handle, c"symheap_state") } {
            link.add_state(&job.node, state)?;
        }
        Ok(Self { job: job.clone(), handle })
    }

    /// The kernel called `name`.
    #[track_caller]
    pub fn function(&self, call: &str, name: &str) -> Result<Function> {
        let missing = |cause: &dyn std::fmt::Display| {
            failure(format!(
                "cannot find the kernel {name:?}, which must be declared extern \"C\": {cause}"
            ))
        };
        let symbol = CString::new(name).map_err(|cause| missing(&cause))?;
        // SAFETY: the module stays loaded as long as the job has its card.
        let found = unsafe { self.job.link(call).gpu.card.runtime.kernel(self.handle, &symbol) };
        Ok(Function { job: self.job.clone(), handle: found.map_err(|cause| missing(&cause))? })
    }
}

impl Stream {
    /// Launches `function`. `arguments` point to its parameters' values.
    ///
    /// # Safety
    /// They must be what the kernel takes, and the kernel must keep to its memory.
    #[track_caller]
    pub unsafe fn launch(
        &self,
        call: &str,
        function: &Function,
        shape: Shape,
        arguments: &[*const c_void],
    ) -> Result<()> {
        if !Arc::ptr_eq(&function.job, &self.job) {
            self.job.refuse(format_args!("{call} of a kernel of another job"));
        }
        let lane = self.lane(call);
        // SAFETY: the caller vouches for the kernel and its arguments.
        unsafe { lane.card.runtime.launch(lane.stream, function.handle, shape, arguments) }
    }
}
