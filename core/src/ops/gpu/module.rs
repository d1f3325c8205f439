//! The program's own kernels, compiled at run time.

use std::ffi::{CString, c_void};
use std::sync::Arc;

use super::{CheckedStream, LaunchShape};
use crate::backend::gpu::{RawHandle, failure};
use crate::base::{Checked, Result, misuse};
use crate::runtime::Job;

/// Compiled kernels, loaded on this PE's GPU until the job ends.
#[derive(Clone)]
pub struct LoadedModule {
    job: Arc<Job>,
    handle: RawHandle,
    /// Whether it uses the device library.
    communicates: bool,
}

/// One kernel of a [`LoadedModule`].
#[derive(Clone)]
pub struct Function {
    job: Arc<Job>,
    handle: RawHandle,
    /// Whether it uses the device library.
    communicates: bool,
}

impl LoadedModule {
    /// Compiles `text`, which may include `headers` and the engine's own.
    pub fn compile(
        job: &Arc<Job>,
        call: &str,
        text: &str,
        headers: &[(&str, &str)],
    ) -> Checked<Result<Self>> {
        let compiled = job.gpu_peers(call)?.compile(text, headers);
        Ok(compiled.map(|(handle, communicates)| Self { job: job.clone(), handle, communicates }))
    }

    /// The job.
    pub fn job(&self) -> &Job {
        &self.job
    }

    /// The kernel called `name`.
    pub fn function(&self, call: &str, name: &str) -> Checked<Result<Function>> {
        let gpu = &self.job.gpu_peers(call)?.gpu;
        let missing = |cause: &dyn std::fmt::Display| {
            failure(format!(
                "cannot find the kernel {name:?}, which must be declared extern \"C\": {cause}"
            ))
        };
        Ok(CString::new(name).map_err(|cause| missing(&cause)).and_then(|symbol| {
            // SAFETY: the module stays loaded as long as the job has its GPU.
            let found = unsafe { gpu.kernel(self.handle, &symbol) };
            Ok(Function {
                job: self.job.clone(),
                communicates: self.communicates,
                handle: found.map_err(|cause| missing(&cause))?,
            })
        }))
    }
}

impl CheckedStream {
    /// Launches `function`, and completes its operations. `arguments` point to its parameters' values.
    ///
    /// # Safety
    /// They must be what the kernel takes, and the kernel must keep to its memory.
    pub unsafe fn launch(
        &self,
        call: &str,
        function: &Function,
        shape: LaunchShape,
        arguments: &[*const c_void],
    ) -> Checked<Result<()>> {
        if !Arc::ptr_eq(&function.job, &self.job) {
            return misuse!("{call} of a kernel of another job");
        }
        // SAFETY: the caller vouches for the kernel and its arguments.
        let launched = unsafe { self.stream(call)?.launch((function.handle, shape, arguments)) };
        if launched.is_ok() && function.communicates {
            self.quiet(call)?;
        }
        Ok(launched)
    }

    /// Enqueues a copy of the job's state into `module`, whose kernels can then use the heaps that
    /// exist by that time. The engine keeps nothing of the module, so the program may unload it.
    ///
    /// # Safety
    /// `module` must be a module that is loaded on this PE's GPU.
    pub unsafe fn init_module(&self, call: &str, module: *mut c_void) -> Checked<Result<()>> {
        // SAFETY: the caller vouches for the module.
        Ok(unsafe { self.inner.init_module(self.job.gpu_peers(call)?, module) })
    }
}
