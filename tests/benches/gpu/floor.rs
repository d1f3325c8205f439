//! The least that the GPU needs for each figure: CUDA's own calls and plain kernels.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use symheap::cudarc::driver::sys;
use symheap::gpu::{Gpu, Launch, Module};
use symheap::{AllocOptions, HeapKind, Sym};

use crate::timing::{median_seconds, seconds_after_a_pause, seconds_in_a_run};
use crate::{BARRIERS, Bench, GIB, PITCH, ROWS, SUMMED, Times};

const KERNELS: &str = concat!(
    r#"#define PUT_BY_WORKGROUP(...)
    #define QUIET()
    #define P(at, value, pe) (*(at) = value)
    #define FETCH_ADD(at, value, pe) atomicAdd_system((unsigned long long *)at, value)
    extern "C" __global__ void column(double *to, const double *from, size_t pitch) {
        size_t at = (blockIdx.x * blockDim.x + threadIdx.x) * pitch;
        to[at] = from[at];
    }
    // The host counts up in mail[0], and ends with -1. Each number goes to `to`, and then back.
    extern "C" __global__ void pass_words(volatile long *to, volatile long *mail) {
        for (long last = 0, next; (next = mail[0]) >= 0; last = next) {
            if (next == last) continue;
            *to = next;
            asm volatile("fence.acq_rel.sys;" ::: "memory");
            mail[16] = next;
            // A poll that comes too soon holds up the next.
            for (int i = 0; i < 6; i++) __nanosleep(32);
        }
    }
    "#,
    include_str!("kernels.cu")
);

pub(crate) struct Floor<'a> {
    bench: &'a Bench<'a>,
    module: Module,
    /// Only as memory that both processes and the GPU can address.
    flag: Sym<u64>,
    mail: Sym<u64>,
    written: Cell<u64>,
}

impl<'a> Floor<'a> {
    pub(crate) fn new(bench: &'a Bench<'a>, gpu: &Gpu) -> symheap::Result<Self> {
        let pinned = |len| bench.world.alloc_with(len, AllocOptions::new().heap(HeapKind::Pinned));
        let (flag, mail) = (pinned(1)?, pinned(17)?);
        Ok(Self { bench, module: gpu.compile(KERNELS)?, flag, mail, written: Cell::new(0) })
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

    fn polled_write(&self) {
        // SAFETY: the flag is an aligned word of host memory, which only the GPU writes.
        let flag = unsafe { AtomicU64::from_ptr(self.flag.view().as_ptr()) };
        let number = self.write();
        // Pairs with the fence before the stream's write.
        while flag.load(Acquire) < number {}
    }

    fn polling_kernel(&self) -> f64 {
        let (Bench { stream, to, .. }, mail) = (self.bench, &self.mail);
        // SAFETY: both are aligned words of host memory, each with one writer at a time.
        let [sent, passed] =
            [0, 16].map(|at| unsafe { AtomicU64::from_ptr(mail.view().as_ptr().add(at)) });
        [sent, passed].into_iter().for_each(|word| word.store(0, Relaxed));
        let kernel = self.module.kernel("pass_words").expect("the kernel exists");
        // SAFETY: the kernel takes a word and 17 words.
        unsafe { stream.launch(&kernel, Launch::new(1, 1), &[to, mail]) }
            .expect("the launch succeeds");
        let seconds = seconds_in_a_run(|| {
            let number = sent.load(Relaxed) + 1;
            sent.store(number, Relaxed);
            // Pairs with the kernel's fence.
            while passed.load(Acquire) < number {}
        });
        sent.store(u64::MAX, Relaxed);
        self.bench.finish();
        seconds
    }

    pub(crate) fn one_sided(&self, times: &mut Times) {
        let (bench, whole, both_sums) = (self.bench, self.copy(GIB), self.copy(2 * SUMMED));
        ["host_put", "kernel_put"].into_iter().for_each(|key| times.add(key, whole));
        ["reduce", "stream_reduce"].into_iter().for_each(|key| times.add(key, both_sums));
        bench.word_kernels(&self.module, times);
        times.add("word", self.polling_kernel());
        times.add("word_alone", seconds_after_a_pause(|| self.polled_write()));
        let launch = Launch::new((ROWS / 256) as u32, 256);
        // SAFETY: the kernel takes two buffers of `ROWS` rows, and their pitch.
        times.add("column", unsafe {
            bench.kernel(&self.module, "column", launch, &[&bench.to, &bench.from, &PITCH])
        });
    }

    pub(crate) fn together(&self, times: &mut Times) {
        let world = self.bench.world;
        times.add("bystander", self.bench.bystander(&self.module, || self.polled_write()));
        self.written.set(world.max_reduce_value(self.written.get()));
        times.add("word_both", seconds_in_a_run(|| self.polled_write()));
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
