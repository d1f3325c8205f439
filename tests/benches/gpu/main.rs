//! symheap beside NVSHMEM and bare CUDA, with two PEs on one NVIDIA GPU.
//!
//! The argument is the path of the program built from `nvshmem.cu`; without one that column is
//! empty. The three take turns for several rounds, and each figure is the median of their medians.
//! With the argument `nodes` it runs [`nodes`] instead.

mod floor;
mod nodes;
mod timing;

use std::collections::HashMap;
use std::process::Command;

use symheap::cudarc::driver::{CudaContext, CudaStream};
use symheap::gpu::{Argument, Launch, Module, Stream};
use symheap::{AllocOptions, Builder, Failure, HeapKind, Sym, World};
use symheap_tests::median;
use timing::{median_seconds, seconds, seconds_after_a_pause, seconds_in_a_run};

const GIB: usize = 1 << 30;
const WORDS: usize = 1 << 27;
const CHAIN: usize = 100_000;
const ROWS: usize = 1 << 20;
const PITCH: usize = 128;
const BARRIERS: usize = 50;
const MESSAGES: usize = 200;
const SUMMED: usize = 256 << 20;
const ROUNDS: usize = 3;

const KERNELS: &str = concat!(
    "#include <symheap/device.hpp>
     #define PUT_BY_WORKGROUP symheap::put<symheap::Workgroup>
     #define QUIET symheap::quiet
     #define P symheap::p
     #define FETCH_ADD symheap::atomic_fetch_add\n",
    include_str!("kernels.cu")
);

/// Each figure's key, its label, and what its floor is.
const FIGURES: [(&str, &str, &str); 25] = [
    ("host_put", "put of 1 GiB from the host", "device copy"),
    ("kernel_put", "put of 1 GiB from a kernel", "device copy"),
    ("kernel_4096", "put of 4 KiB and a quiet, in a kernel", ""),
    ("kernel_65536", "put of 64 KiB and a quiet, in a kernel", ""),
    ("kernel_524288", "put of 512 KiB and a quiet, in a kernel", ""),
    ("kernel_4194304", "put of 4 MiB and a quiet, in a kernel", ""),
    ("stream_4096", "put of 4 KiB on a stream", ""),
    ("stream_65536", "put of 64 KiB on a stream", ""),
    ("stream_524288", "put of 512 KiB on a stream", ""),
    ("stream_4194304", "put of 4 MiB on a stream", ""),
    ("p", "2^27 p in a kernel", "plain stores"),
    ("fetch_add", "fetch-add in a kernel", "atomicAdd_system"),
    ("word", "one word from the host, completed, in a run", "a kernel that polls the host"),
    ("word_alone", "the same, after a pause", "one stream write, polled"),
    ("word_both", "the same, from both PEs at once", "one stream write, polled"),
    ("host_fetch_add", "fetch-add from the host, in a run", ""),
    (
        "pinned_add",
        "the same on the pinned heap, before a GPU applies atomics to the word",
        "the host heap",
    ),
    ("pinned_add_after", "the same, after", ""),
    ("bystander", "an empty kernel, while the other PE sends words", "beside stream writes"),
    ("column", "column of 2^20 doubles", "plain kernel"),
    ("host_barrier", "barrier from the host", ""),
    ("stream_barrier", "barrier on a stream", "stream write and wait"),
    ("replayed_barrier", "the same, each a replay of a graph", ""),
    ("reduce", "sum of 256 MiB per PE, from the host", "device copy of 512 MiB"),
    ("stream_reduce", "sum of 256 MiB per PE, on a stream", "device copy of 512 MiB"),
];

/// Seconds, by figure and round.
#[derive(Default)]
struct Times(HashMap<String, Vec<f64>>);

impl Times {
    fn add(&mut self, key: &str, seconds: f64) {
        self.0.entry(key.into()).or_default().push(seconds);
    }

    fn get(&self, key: &str) -> Option<f64> {
        self.0.get(key).cloned().map(median)
    }
}

struct Bench<'a> {
    world: &'a World,
    stream: Stream,
    /// The same stream. All three contestants wait for a kernel by the driver's own call.
    raw: &'a CudaStream,
    to: Sym<u8>,
    from: Sym<u8>,
    /// In host memory.
    stop: Sym<u64>,
}

impl Bench<'_> {
    fn finish(&self) {
        self.raw.synchronize().expect("the stream's work succeeds");
    }

    /// # Safety
    /// The kernel must take `arguments`.
    unsafe fn kernel(
        &self,
        module: &Module,
        name: &str,
        launch: Launch,
        arguments: &[&dyn Argument],
    ) -> f64 {
        let kernel = module.kernel(name).expect("the kernel exists");
        median_seconds(15, || {
            // SAFETY: the caller vouches for the arguments.
            unsafe { self.stream.launch(&kernel, launch, arguments) }.expect("the launch succeeds");
            self.finish();
        })
    }

    /// The two kernels that symheap and the floor share.
    fn word_kernels(&self, module: &Module, times: &mut Times) {
        // SAFETY: both take a buffer, a count within it, and a PE.
        unsafe {
            times.add(
                "p",
                self.kernel(
                    module,
                    "store_words",
                    Launch::new(16384, 256),
                    &[&self.to, &WORDS, &1],
                ),
            );
            let chain =
                self.kernel(module, "chain_fetch_adds", Launch::new(1, 1), &[&self.to, &CHAIN, &1]);
            times.add("fetch_add", chain / CHAIN as f64);
        }
    }

    /// Puts of the sizes that programs send, each the mean of a run.
    fn messages(&self, module: &Module, times: &mut Times) {
        let Self { stream, to, from, .. } = self;
        for len in [4 << 10, 64 << 10, 512 << 10, 4 << 20] {
            let (share, count) = (usize::min(len, 16 << 10), MESSAGES as i32);
            let launch = Launch::new((len / share) as u32, 256);
            // SAFETY: the kernel takes two buffers, a workgroup's share of a message, their number, and a PE.
            let in_kernel = unsafe {
                self.kernel(module, "put_messages", launch, &[to, from, &share, &count, &1])
            };
            let on_stream = median_seconds(15, || {
                let parts = (0..MESSAGES).map(|message| message * len..(message + 1) * len);
                parts.for_each(|part| stream.put(to.slice(part.clone()), from.slice(part), 1));
                self.finish();
            });
            times.add(&format!("kernel_{len}"), in_kernel / MESSAGES as f64);
            times.add(&format!("stream_{len}"), on_stream / MESSAGES as f64);
        }
    }

    fn completed(&self, samples: usize, issue: impl Fn()) -> f64 {
        median_seconds(samples, || {
            issue();
            self.world.quiet();
        })
    }

    fn word(&self) {
        self.world.p(self.to.view().cast::<i64>().at(0), 1, 1 - self.world.my_pe());
        self.world.quiet();
    }

    /// The mean time of PE 1's kernels, while PE 0 keeps calling `disturb`.
    fn bystander(&self, module: &Module, disturb: impl Fn()) -> f64 {
        const LAUNCHES: usize = 30_000;
        let (world, stop, mut mean) = (self.world, self.stop.at(0), 0.0);
        let kernel = module.kernel("store_words").expect("the kernel exists");
        let run = |_| {
            // SAFETY: the kernel takes a buffer, a count within it, and a PE.
            unsafe { self.stream.launch(&kernel, Launch::new(1, 1), &[&self.to, &0_usize, &0]) }
                .expect("the launch succeeds");
            self.finish();
        };
        world.barrier_all();
        if world.my_pe() == 1 {
            mean = seconds(|| (0..LAUNCHES).for_each(run)) / LAUNCHES as f64;
            world.p(stop, 1, 0);
        } else {
            while world.atomic_swap(stop, 0, 0) == 0 {
                disturb();
            }
        }
        world.max_reduce_value(mean)
    }

    /// What PE 0 does while PE 1 is idle.
    fn one_sided(&self, module: &Module, times: &mut Times) {
        let Self { world, to, from, .. } = self;
        times.add("host_put", self.completed(15, || world.put(to, from, 1)));
        let shapes = [4 << 10, 8 << 10, 16 << 10, 64 << 10, 1 << 20]
            .into_iter()
            .flat_map(|share| [(share, 256), (share, 1024)]);
        let put = |(share, threads): (usize, u32)| {
            let launch = Launch::new((GIB / share) as u32, threads);
            // SAFETY: the kernel takes two buffers, each workgroup's share of them, and a PE.
            unsafe { self.kernel(module, "put_by_workgroups", launch, &[to, from, &share, &1]) }
        };
        times.add("kernel_put", shapes.map(put).fold(f64::INFINITY, f64::min));
        self.messages(module, times);
        self.word_kernels(module, times);
        let (word, columns) =
            (to.view().cast::<i64>().at(0), [to, from].map(|bytes| bytes.view().cast::<f64>()));
        times.add("word", seconds_in_a_run(|| self.word()));
        times.add("host_fetch_add", seconds_in_a_run(|| _ = world.atomic_fetch_add(word, 1, 1)));
        times.add("word_alone", seconds_after_a_pause(|| self.word()));
        times.add(
            "column",
            self.completed(51, || world.iput(columns[0], columns[1], PITCH, PITCH, ROWS, 1)),
        );
    }

    /// This can be measured only once, since the GPU keeps the word's atomics for good.
    fn pinned_atomics(&self, [ours, _, floors]: &mut [Times; 3]) -> symheap::Result<()> {
        let (world, pinned) = (self.world, AllocOptions::new().heap(HeapKind::Pinned));
        let word = world.alloc_with::<u64>(1, pinned)?;
        let adds =
            |word: &Sym<u64>| seconds_in_a_run(|| _ = world.atomic_fetch_add(word.at(0), 1, 1));
        if world.my_pe() == 0 {
            floors.add("pinned_add", adds(&self.stop));
            ours.add("pinned_add", adds(&word));
            self.stream.atomic_inc(word.at(0), 1);
            self.finish();
            ours.add("pinned_add_after", adds(&word));
        }
        world.barrier_all();
        Ok(())
    }

    fn together(&self, module: &Module, times: &mut Times) {
        let Self { world, stream, to, from, .. } = self;
        times.add("word_both", seconds_in_a_run(|| self.word()));
        times.add("bystander", self.bystander(module, || self.word()));
        times.add("host_barrier", median_seconds(2001, || world.barrier_all()));
        let barriers = median_seconds(15, || {
            (0..BARRIERS).for_each(|_| stream.barrier());
            self.finish();
        });
        times.add("stream_barrier", barriers / BARRIERS as f64);

        let graph = stream.capture(|| stream.barrier()).expect("the capture succeeds");
        let replays = median_seconds(15, || {
            // SAFETY: the graph uses only the world.
            (0..BARRIERS)
                .for_each(|_| unsafe { stream.replay(&graph) }.expect("the launch succeeds"));
            self.finish();
        });
        times.add("replayed_barrier", replays / BARRIERS as f64);

        let [total, parts] = [to, from].map(|bytes| bytes.slice(..SUMMED).cast::<f32>());
        times.add("reduce", median_seconds(15, || world.sum_reduce(total, parts)));
        let on_stream = median_seconds(15, || {
            stream.sum_reduce(total, parts);
            self.finish();
        });
        times.add("stream_reduce", on_stream);
        assert_eq!(total.at(total.len() - 1).read(), 2.0 * parts.at(0).read());
    }
}

fn nvshmem(program: &str, times: &mut Times) -> Result<String, Failure> {
    let output =
        Command::new(program).output().map_err(|cause| format!("cannot run {program}: {cause}"))?;
    for line in String::from_utf8_lossy(&output.stdout).lines() {
        if let Some((key, Ok(seconds))) =
            line.split_once(' ').map(|(key, seconds)| (key, seconds.parse()))
        {
            times.add(key, seconds);
        }
    }
    Ok(String::from_utf8_lossy(&output.stderr).lines().next().unwrap_or_default().into())
}

fn report([ours, theirs, floor]: &[Times; 3]) {
    let micros = |seconds: Option<f64>| {
        seconds.map_or("-".into(), |seconds| format!("{:.3}", seconds * 1e6))
    };
    println!(
        "| Microseconds | symheap | NVSHMEM | Speed-up | Floor | Of the floor's speed | The floor is |"
    );
    println!("|---|---|---|---|---|---|---|");
    for (key, label, what) in FIGURES {
        let [ours, theirs, floor] = [ours, theirs, floor].map(|times| times.get(key));
        let ratio = |other: Option<f64>| Some(other? / ours?);
        let speed_up = ratio(theirs).map_or("-".into(), |ratio| format!("{ratio:.2}x"));
        let share = ratio(floor).map_or("-".into(), |ratio| format!("{:.1}%", 100.0 * ratio));
        println!(
            "| {label} | {} | {} | {speed_up} | {} | {share} | {what} |",
            micros(ours),
            micros(theirs),
            micros(floor)
        );
    }
    println!(
        "Both PEs share the GPU, without MPS: their kernels take turns, and NVSHMEM's barrier is a kernel."
    );
}

fn main() -> symheap::Result<()> {
    let rival = std::env::args().skip(1).find(|argument| !argument.starts_with("--"));
    // SAFETY: the driver's check for its own library has no preconditions.
    if !unsafe { symheap::cudarc::driver::sys::is_culib_present() } {
        println!("skipped: the GPU benchmark needs an NVIDIA GPU");
        return Ok(());
    }
    if rival.as_deref() == Some("nodes") {
        return Builder::new().heap_size(128 << 20).run(nodes::run);
    }
    Builder::new().pes(2).heap(HeapKind::Device).heap_size(2 * GIB).run(|world| {
        let context = CudaContext::new(0)?;
        let (gpu, raw) = (world.gpu()?, context.new_stream()?);
        let (stream, module) = (symheap::cudarc::stream(&gpu, &raw), gpu.compile(KERNELS)?);
        let bench = Bench {
            world,
            stream,
            raw: &raw,
            to: world.alloc(GIB)?,
            from: world.alloc_from(&vec![0x5a; GIB])?,
            stop: world.alloc_with(1, AllocOptions::new().heap(HeapKind::Host))?,
        };
        let floor = floor::Floor::new(&bench, &gpu)?;

        let (mut times, mut complaint) = (<[Times; 3]>::default(), String::new());
        for _ in 0..ROUNDS {
            let [ours, theirs, floors] = &mut times;
            if world.my_pe() == 0 {
                bench.one_sided(&module, ours);
                floor.one_sided(floors);
                complaint = rival
                    .as_ref()
                    .map(|program| nvshmem(program, theirs))
                    .transpose()?
                    .unwrap_or_default();
            }
            world.barrier_all();
            bench.together(&module, ours);
            floor.together(floors);
            world.barrier_all();
        }
        bench.pinned_atomics(&mut times)?;
        if world.my_pe() == 0 {
            println!("{}", context.name()?);
            report(&times);
            if !complaint.is_empty() {
                println!("NVSHMEM said: {complaint}");
            }
        }
        Ok(())
    })
}
