//! Kernels that call another node, beside the host's own calls to the same memory. It needs two nodes with one
//! PE each. Only PE 0 runs a kernel.

use symheap::gpu::{Argument, Launch};
use symheap::{AllocOptions, Failure, HeapKind, World};
use symheap_tests::median;

use crate::timing::seconds;

const ROUNDS: usize = 7;
const WORDS: usize = 500;
const SCATTERED: usize = 1 << 21;
const LONG: usize = 64 << 20;

const KERNELS: &str = r#"
    #include <symheap/device.hpp>
    using namespace symheap;

    extern "C" __global__ void get_words(long *words, size_t count) {
        for (long seen = 0; count > 0; count--) seen = g(words + (seen & 1), 1);
    }
    extern "C" __global__ void put_words(long *words, size_t count) {
        for (; count > 0; count--) p(words, long(count), 1), quiet();
    }
    extern "C" __global__ void put_on_node(long *words, size_t count) {
        for (; count > 0; count--) p(words, long(count), 0), quiet();
    }
    extern "C" __global__ void scatter(long *words, size_t count) {
        const size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
        p(words + i * 7919 % count, long(i), 1);
    }
    extern "C" __global__ void put_long(long *words, size_t count) { put<Workgroup>(words, words, count, 1); }"#;

pub(crate) fn run(world: &World) -> Result<(), Failure> {
    if (world.n_pes(), world.node().n_pes()) != (2, 1) {
        Err("this benchmark needs two nodes with one PE each")?;
    }
    let gpu = world.gpu()?;
    let (module, stream) = (gpu.compile(KERNELS)?, gpu.stream()?);
    let print = |line: String| (world.my_pe() == 0).then(|| println!("{line}"));
    print("| Microseconds each | Heap | From the GPU | From the host |\n|---|---|---|---|".into());
    for heap in [HeapKind::Device, HeapKind::Pinned] {
        let words = world.alloc_with::<i64>(LONG / 8, AllocOptions::new().heap(heap))?;
        let finish = || stream.synchronize().expect("the stream's work succeeds");
        let kernel = |name: &str, launch, count: usize| {
            let (kernel, arguments) =
                (module.kernel(name).expect("it exists"), [&words as &dyn Argument, &count]);
            // SAFETY: each kernel takes the words, and a count within them.
            unsafe { stream.launch(&kernel, launch, &arguments) }.expect("the launch succeeds");
            finish();
        };
        let (word, thread) = (words.at(0), Launch::new(1, 1));
        let put_word = || (world.p(word, 1, 1), world.quiet()).0;
        let compare =
            |label: &str, [on_gpu, on_host]: [usize; 2], by_gpu: &dyn Fn(), by_host: &dyn Fn()| {
                let round = |_| {
                    (
                        seconds(by_gpu) / on_gpu as f64,
                        seconds(|| (0..on_host).for_each(|_| by_host())) / on_host as f64,
                    )
                };
                let (gpus, hosts): (Vec<_>, Vec<_>) = (0..ROUNDS).map(round).unzip();
                print(format!(
                    "| {label} | {heap} | {:.3} | {:.3} |",
                    median(gpus) * 1e6,
                    median(hosts) * 1e6
                ));
            };
        if world.my_pe() == 0 {
            compare("8-byte get", [WORDS; 2], &|| kernel("get_words", thread, WORDS), &|| {
                _ = world.g(word, 1)
            });
            compare(
                "8-byte put and quiet",
                [WORDS; 2],
                &|| kernel("put_words", thread, WORDS),
                &put_word,
            );
            compare(
                "the same on a stream",
                [WORDS; 2],
                &|| ((0..WORDS).for_each(|_| stream.p(word, 1, 1)), finish()).1,
                &put_word,
            );
            compare(
                "the same in a kernel, to its own PE",
                [WORDS; 2],
                &|| kernel("put_on_node", thread, WORDS),
                &|| (world.p(word, 1, 0), world.quiet()).0,
            );
            let scatter = || kernel("scatter", Launch::new(SCATTERED as u32 / 256, 256), SCATTERED);
            let by_host = || {
                (
                    (0..10_000).for_each(|i| world.p(words.at(i * 7919 % SCATTERED), 1, 1)),
                    world.quiet(),
                )
                    .0
            };
            compare("10,000 scattered 8-byte puts", [SCATTERED / 10_000, 1], &scatter, &by_host);
            compare(
                "64 MiB put",
                [1, 1],
                &|| kernel("put_long", Launch::new(1, 256), LONG / 8),
                &|| (world.put(&words, &words, 1), world.quiet()).0,
            );
        }
        world.barrier_all();
        compare(
            "barrier on a stream",
            [WORDS; 2],
            &|| ((0..WORDS).for_each(|_| stream.barrier()), finish()).1,
            &|| world.barrier_all(),
        );
    }
    Ok(())
}
