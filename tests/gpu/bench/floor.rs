//! The least that the card needs for each figure: CUDA's own calls and plain kernels.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Acquire;

use symheap::cudarc::driver::sys;
use symheap::gpu::{Gpu, Launch, Module};
use symheap::{AllocOptions, HeapKind, Sym};

use crate::{BARRIERS, Bench, GIB, PITCH, ROWS, SUMMED, Times, median_seconds};

const KERNELS: &str = concat!(
    r#"#define PUT_BY_WORKGROUP(...)
    #define P(at, value, pe) (*(at) = value)
    #define FETCH_ADD(at, value, pe) atomicAdd_system((unsigned long long *)at, value)
    extern "C" __global__ void column(double *to, const double *from, size_t pitch) {
        size_t at = (blockIdx.x * blockDim.x + threadIdx.x) * pitch;
        to[at] = from[at];
    }
    "#,
    include_str!("kernels.cu")
);

pub(crate) struct Floor<'a> {
    bench: &'a Bench<'a>,
    module: Module,
    /// Only as memory that both processes and the card can address.
    flag: Sym<u64>,
    written: Cell<u64>,
}

impl<'a> Floor<'a> {
    pub(crate) fn new(bench: &'a Bench<'a>, gpu: &Gpu) -> symheap::Result<Self> {
        let flag = bench.world.alloc_with(1, AllocOptions::new().heap(HeapKind::Pinned))?;
        Ok(Self { bench, module: gpu.compile(KERNELS)?, flag, written: Cell::new(0) })
    }

    fn copy(&self, len: usize) -> f64 {
        let Bench { to, from, raw, .. } = self.bench;
        median_seconds(15, || {
            // SAFETY: both buffers have `GIB` bytes of device memory.
            let code = unsafe {
                sys::cuMemcpyDtoDAsync_v2(
                    to.view().as_ptr() as u64,
                    from.view().as_ptr() as u64,
                    len,
                    raw.cu_stream(),
                )
            };
            code.result().expect("the copy succeeds");
            self.bench.finish();
        })
    }

    /// Has the stream write the next number to this PE's flag, and gives that number.
    fn write(&self) -> u64 {
        self.written.update(|number| number + 1);
        let (stream, flag) = (self.bench.raw.cu_stream(), self.flag.view().as_ptr());
        // SAFETY: the flag is pinned.
        let code =
            unsafe { sys::cuStreamWriteValue64_v2(stream, flag as u64, self.written.get(), 0) };
        code.result().expect("the write succeeds");
        self.written.get()
    }

    fn polled_write(&self) -> f64 {
        // SAFETY: the flag is an aligned word of host memory, which only the card writes.
        let flag = unsafe { AtomicU64::from_ptr(self.flag.view().as_ptr()) };
        median_seconds(2001, || {
            let number = self.write();
            // Pairs with the fence before the stream's write.
            while flag.load(Acquire) < number {}
        })
    }

    pub(crate) fn one_sided(&self, times: &mut Times) {
        let (bench, whole, both_sums) = (self.bench, self.copy(GIB), self.copy(2 * SUMMED));
        ["host_put", "kernel_put"].into_iter().for_each(|key| times.add(key, whole));
        ["reduce", "stream_reduce"].into_iter().for_each(|key| times.add(key, both_sums));
        bench.word_kernels(&self.module, times);
        times.add("word", self.polled_write());
        let launch = Launch::new((ROWS / 256) as u32, 256);
        // SAFETY: the kernel takes two buffers of `ROWS` rows, and their pitch.
        times.add("column", unsafe {
            bench.kernel(&self.module, "column", launch, &[&bench.to, &bench.from, &PITCH])
        });
    }

    pub(crate) fn together(&self, times: &mut Times) {
        let world = self.bench.world;
        self.written.set(world.max_reduce_value(self.written.get()));
        times.add("word_both", self.polled_write());
        let theirs = world.ptr(&self.flag, 1 - world.my_pe()).expect("both PEs are on this node");
        let at_least = sys::CUstreamWaitValue_flags::CU_STREAM_WAIT_VALUE_GEQ as u32;
        let barriers = median_seconds(15, || {
            for _ in 0..BARRIERS {
                // SAFETY: the flag is pinned.
                let code = unsafe {
                    sys::cuStreamWaitValue64_v2(
                        self.bench.raw.cu_stream(),
                        theirs as u64,
                        self.write(),
                        at_least,
                    )
                };
                code.result().expect("the wait succeeds");
            }
            self.bench.finish();
        });
        times.add("stream_barrier", barriers / BARRIERS as f64);
    }
}
