//! Kernels and streams, for builds with feature `cuda` or `hip`.
//!
//! A [`Stream`] carries operations and kernels in order, and never holds up the host. A kernel
//! communicates by itself through the device library, `<symheap/device.hpp>`. Both reach the
//! device and pinned heaps of every PE.
//!
//! ```no_run
//! use symheap::gpu::Launch;
//! use symheap::{AllocOptions, HeapKind};
//!
//! const SOURCE: &str = r#"
//!     #include <symheap/device.hpp>
//!     extern "C" __global__ void greet(int *inbox) {
//!         int me = symheap::my_pe();
//!         symheap::p(inbox + threadIdx.x, me, (me + 1) % symheap::n_pes());
//!     }"#;
//!
//! # symheap::run(|world| {
//! let gpu = world.gpu()?;
//! let (greet, stream) = (gpu.compile(SOURCE)?.kernel("greet")?, gpu.stream()?);
//! let inbox = world.alloc_with::<i32>(64, AllocOptions::new().heap(HeapKind::Device))?;
//!
//! // SAFETY: the kernel takes a pointer to an `int` for each thread.
//! unsafe { stream.launch(&greet, Launch::new(1, 64), &[&inbox])? };
//! stream.max_reduce(&inbox, &inbox);
//! stream.synchronize()?;
//! assert_eq!(inbox.to_vec(), [world.n_pes() as i32 - 1; 64]);
//! # Ok(()) }).unwrap();
//! ```

mod kernel;
pub(crate) mod operations;
mod slice;
mod stream;

pub use kernel::{Argument, Kernel, Launch, Module};
pub use slice::DeviceSlice;
#[allow(unused_imports, reason = "only some features have slices of other libraries")]
pub(crate) use slice::on_device;
use std::ffi::c_void;
use std::fmt;
pub use stream::{Graph, Stream};
use symheap_core::ops::Context;
use symheap_core::ops::gpu as engine;

use crate::misuse::OrPanic;
use crate::{Result, World};

/// The generated headers of the device library.
const HEADERS: &[(&str, &str)] = &[("symheap/device.hpp", symheap_macros::device_header!())];

/// The machine code of `source` for `architecture`, which takes no GPU. For symheap's own tests.
#[doc(hidden)]
pub fn compile_for(back_end: &str, architecture: &str, source: &str) -> Result<Vec<u8>> {
    engine::compile_for(back_end, architecture, source, HEADERS)
}

/// This PE's GPU. Clones are the same GPU, for any thread.
#[derive(Clone)]
pub struct Gpu {
    pub(crate) world: Context,
}

impl World {
    /// Collective. Opens each PE's GPU, unless a GPU heap already has, and readies it for streams
    /// and kernels. All PEs get the same error, if any does.
    ///
    /// The GPU is the calling thread's current device if the program has chosen one. Otherwise the
    /// PEs of a node take the GPUs in turn, and that GPU becomes the current device.
    #[track_caller]
    pub fn gpu(&self) -> Result<Gpu> {
        engine::open(self.context.team(), "gpu").or_panic(self.job())?;
        Ok(Gpu { world: self.context.clone() })
    }
}

impl Gpu {
    /// Compiles HIP or CUDA C++ for this GPU and loads it. Not collective. The source may include
    /// `<symheap/device.hpp>`, and an error has the compiler's own messages.
    ///
    /// Loading can wait for every stream of the GPU, so compile before one waits for a peer.
    #[track_caller]
    pub fn compile(&self, source: &str) -> Result<Module> {
        engine::LoadedModule::compile(self.world.team().job(), "compile", source, HEADERS)
            .or_panic(self.world.job())
            .map(Module)
    }

    /// A new stream on the world. Not collective. It does not wait for the default stream.
    #[track_caller]
    pub fn stream(&self) -> Result<Stream> {
        let stream = engine::CheckedStream::new(self.world.team().job(), "stream")
            .or_panic(self.world.job())?;
        Ok(Stream::new(stream, self.world.clone(), None))
    }

    /// The program's own `hipStream_t` or `cudaStream_t`, as a stream on the world. Not collective.
    ///
    /// # Safety
    /// `raw` must be null, for the default stream, or a stream of this GPU that outlives the result
    /// and its clones.
    #[track_caller]
    pub unsafe fn stream_from_raw(&self, raw: *mut c_void) -> Stream {
        // SAFETY: the caller vouches for the stream.
        let stream = unsafe {
            engine::CheckedStream::adopt(self.world.team().job(), "stream_from_raw", raw, true)
                .or_panic(self.world.job())
        };
        Stream::new(stream, self.world.clone(), None)
    }
}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Gpu(of PE {})", self.world.my_pe())
    }
}
