//! One call of a method: whether the host or a stream carries it, and whether it keeps the GIL.
//!
//! A call that uses device memory is ordered with the program's current stream. It goes on that stream if a
//! stream can do it. Otherwise it waits for the stream, and the host completes it.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use symheap_core::base::{Checked, HeapKind};
use symheap_core::memory::Completion;
use symheap_core::ops::Context;
use symheap_core::ops::gpu::CheckedStream;

use crate::array::{LocalArray, dlpack};
use crate::dtype::Dtype;
use crate::error::{OrRaise, raise};
use crate::handle::HandleState;
use crate::sym::PySym;

/// A copy of up to so many bytes takes less time than other threads would gain by the GIL.
const BRIEF_COPY: usize = 64 << 10;

/// What the spec says of a method.
pub(crate) struct Method {
    pub(crate) name: &'static str,
    /// For each dtype, whether it has the method. Empty for all.
    pub(crate) granted: &'static [bool],
    /// Whether it returns before its local side is free.
    pub(crate) is_deferred: bool,
    pub(crate) suits_stream: bool,
}

impl Method {
    pub(crate) const fn on_host(name: &'static str) -> Self {
        Self { name, granted: &[], is_deferred: false, suits_stream: false }
    }
}

/// What the choice between the host and a stream depends on.
#[derive(Clone, Copy)]
pub(crate) struct MemoryUse {
    has_device_memory: bool,
    /// Whether a stream reaches all of it.
    suits_stream: bool,
    /// Whether the host needs no GPU for it, and waits for no PE of its node.
    is_plain: bool,
    bytes: usize,
}

impl MemoryUse {
    /// For a call that waits for other PEs.
    pub(crate) const WAITS: Self =
        Self { has_device_memory: false, suits_stream: true, is_plain: false, bytes: 0 };

    /// For a one-sided call that moves `bytes`.
    #[inline]
    pub(crate) fn one_sided(bytes: usize) -> Self {
        Self { is_plain: true, bytes, ..Self::WAITS }
    }

    #[inline]
    pub(crate) fn with(self, sym: &PySym) -> Self {
        self.with_memory(Some(sym.heap_kind()), sym.is_on_device())
    }

    #[inline]
    fn with_memory(self, heap: Option<HeapKind>, is_on_device: bool) -> Self {
        let gpu_reaches = is_on_device || heap == Some(HeapKind::Pinned);
        Self {
            has_device_memory: self.has_device_memory || is_on_device,
            suits_stream: self.suits_stream && gpu_reaches,
            is_plain: self.is_plain && !gpu_reaches,
            ..self
        }
    }

    /// Leaves the call to the host unless `holds`.
    pub(crate) fn on_stream_if(self, holds: bool) -> Self {
        Self { suits_stream: self.suits_stream && holds, ..self }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct PythonCall<'a, 'py> {
    pub(crate) py: Python<'py>,
    pub(crate) name: &'static str,
    pub(crate) context: &'a Context,
    handle: &'a HandleState,
    method: &'static Method,
}

impl HandleState {
    #[inline]
    pub(crate) fn call<'py>(
        &self,
        py: Python<'py>,
        method: &'static Method,
    ) -> PythonCall<'_, 'py> {
        PythonCall { py, name: method.name, context: &self.context, handle: self, method }
    }
}

impl<'py> PythonCall<'_, 'py> {
    /// Refuses a type that the spec does not grant this method.
    #[inline]
    pub(crate) fn accept(self, dtype: &'static Dtype) -> PyResult<&'static Dtype> {
        match self.method.granted.get(dtype.index) {
            Some(false) => {
                raise!(PyTypeError, "{} does not take elements of {}", self.name, dtype.name)
            }
            _ => Ok(dtype),
        }
    }

    /// Adds `array` to the memory that the call `uses`. It refuses one on another GPU than the PE's.
    #[inline]
    pub(crate) fn using(self, uses: MemoryUse, array: &LocalArray) -> PyResult<MemoryUse> {
        let (name, gpu) = (self.name, array.gpu());
        match (gpu, gpu.and_then(|_| dlpack::gpu_of(self.context.job()))) {
            (Some(_), None) => raise!(
                PyValueError,
                "{name} with an array on a GPU, before the job has a device or pinned heap"
            ),
            (Some(its), Some(own)) if its != own => raise!(
                PyValueError,
                "{name} with an array on device {}, but this PE uses GPU {}",
                its.1,
                own.1
            ),
            _ => Ok(uses.with_memory(array.heap(), gpu.is_some())),
        }
    }

    /// How a transfer with `array` as its local side completes.
    #[inline]
    pub(crate) fn completion(self, array: &LocalArray) -> Completion {
        if self.method.is_deferred && !array.is_stand_in() {
            Completion::Deferred
        } else {
            Completion::Blocking
        }
    }

    /// Calls `work`, with the stream that is to carry it, if one is. It must not touch a Python object.
    #[inline]
    pub(crate) fn issue<T>(
        self,
        uses: MemoryUse,
        work: impl FnOnce(Option<&CheckedStream>) -> Checked<T>,
    ) -> PyResult<T> {
        let (job, py) = (&self.handle.job, self.py);
        if !uses.has_device_memory && self.handle.stream.is_none() {
            let is_brief = uses.is_plain && uses.bytes <= BRIEF_COPY && job.is_on_one_node;
            return if is_brief { work(None) } else { job.detached(py, || work(None))? }.or_raise();
        }
        if self.method.suits_stream && (uses.suits_stream || self.handle.stream.is_some()) {
            return self.handle.enqueue(py, self.name, |stream| work(Some(stream)));
        }
        self.await_stream()?;
        job.detached(py, || work(None).inspect(|_| self.context.quiet(self.name)))?.or_raise()
    }

    /// Waits for the stream that the call is ordered with.
    pub(crate) fn await_stream(self) -> PyResult<()> {
        let stream = self.handle.current_stream(self.py, self.name)?;
        if stream.engine.is_capturing() {
            return raise!(
                PyValueError,
                "{} with these arrays needs the host, and so cannot be captured in a graph",
                self.name
            );
        }
        stream.synchronize(self.py, &self.handle.job, self.name)
    }

    /// Ends a one-sided call on its local side, which is kept as long as the engine may use it.
    #[inline]
    pub(crate) fn release(self, array: LocalArray, uses: MemoryUse) -> PyResult<()> {
        let is_complete = uses.has_device_memory
            || self.handle.stream.is_some()
            || uses.is_plain && self.handle.job.is_on_one_node;
        if !self.method.is_deferred || is_complete {
            return array.write_back(self.py);
        }
        if array.is_stand_in() {
            return self.handle.quiet(self.py, self.name).and_then(|()| array.write_back(self.py));
        }
        self.handle.hold(self.py, array)
    }

    #[inline]
    pub(crate) fn reply(
        self,
        result: PyResult<impl CallResult<'py>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        result?.into_python(self.py)
    }
}

/// What an operation can return. It differs from PyO3's conversion in that `()` is `None`.
pub(crate) trait CallResult<'py> {
    fn into_python(self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>>;
}

impl<'py> CallResult<'py> for () {
    #[inline]
    fn into_python(self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(py.None().into_bound(py))
    }
}

macro_rules! converted {
    ($($ty:ty),*) => {$(
        impl<'py> CallResult<'py> for $ty {
            #[inline]
            fn into_python(self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
                self.into_bound_py_any(py)
            }
        }
    )*};
}

converted!(bool, Option<usize>, Vec<usize>, Bound<'py, PyAny>, Option<Bound<'py, PyAny>>);
