//! The GPU against the host: each operation runs on both, and every byte must agree.

use std::sync::Arc;
use std::time::{Duration, Instant};

use proptest::prelude::{Rng, RngExt};
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::polling::PollingKernel;
use super::{DeviceMemory, GpuClient, LocalGpu};
use crate::backend::gpu::api::{self, MemOp, SourceCode};
use crate::backend::gpu::device::kernels::{atomic_scalars, scalars, with_source};
use crate::backend::gpu::device::{EngineStream, layout};
use crate::base::scalar::{Cmp, Kind, Operator, Scalar};
use crate::memory::{
    Action, Atomic, AtomicOp, Completion, Dim, Grid, Local, Mapping, Pattern, SharedFile, Transfer,
    copy,
};

const LEN: usize = 12 << 20;

#[test]
#[ignore = "needs NVRTC and hiprtc"]
fn kernels_compile_without_a_gpu() {
    let targets = [("cuda", "sm_90"), ("hip", "gfx90a"), ("hip", "gfx942")];
    for (back_end, architecture) in targets {
        let compile = api::named(back_end).unwrap().compile;
        // This also holds the GPU's layout of each shared structure against the host's.
        let checked = |source: &SourceCode| {
            let offset = match back_end {
                "cuda" => "u64(__INTADDR__(&static_cast<T *>(nullptr)->field))",
                _ => "__builtin_offsetof(T, field)",
            };
            let (text, checks) = (source.text, layout::assertions());
            let text = format!(
                "{text}#include <symheap/device/proxy.hpp>\n#define OFFSET(T, field) {offset}\n{checks}"
            );
            compile(&SourceCode { text: &text, ..*source }, architecture)
        };
        let image = with_source(checked).unwrap();
        assert!(image.starts_with(b"\x7fELF"), "{architecture}");
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Memory {
    Private,
    Pinned,
    Device,
}

/// [`LEN`] bytes of each kind of memory.
struct Buffers {
    gpu: Arc<LocalGpu>,
    device: DeviceMemory,
    _pin: Box<dyn std::any::Any + Send + Sync>,
    pinned: Arc<Mapping>,
    private: Mapping,
}

impl Buffers {
    fn new(gpu: &Arc<LocalGpu>) -> Self {
        let map = || SharedFile::create("test", LEN).unwrap().map(4096).unwrap();
        let (pinned, device) = (Arc::new(map()), gpu.allocate(LEN).unwrap());
        let _pin = gpu.pin(pinned.clone()).unwrap();
        Self { gpu: gpu.clone(), device, _pin, pinned, private: map() }
    }

    fn local(&self, memory: Memory) -> Local<'_> {
        let ptr = [self.private.base(), self.pinned.base(), self.device.base()][memory as usize];
        Local { ptr, on_device: memory == Memory::Device, addr: None }
    }

    fn exchange(&self, action: Action, memory: Memory, bytes: &mut [u8]) {
        let at = self.local(memory);
        let transfer = Transfer::run(action, Local::private(bytes.as_mut_ptr()), bytes.len());
        // SAFETY: no test passes more than `LEN` bytes.
        unsafe {
            match memory {
                Memory::Device => {
                    self.gpu.transfer(GpuClient::Program, at.ptr, true, transfer).unwrap()
                }
                _ => copy::transfer(action, transfer.pattern, at.ptr, transfer.local.ptr),
            }
        }
    }

    fn read(&self, memory: Memory, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        self.exchange(Action::Get, memory, &mut bytes);
        bytes
    }
}

fn seeded() -> TestRng {
    TestRng::deterministic_rng(RngAlgorithm::ChaCha)
}

/// Which of two NaNs a sum keeps is the compiler's choice, so results are compared without payloads.
fn canonical(scalar: Scalar, bytes: &mut [u8]) {
    let part = match scalar.kind {
        Kind::Complex => Scalar { kind: Kind::Float, width: scalar.width / 2 },
        _ => scalar,
    };
    for element in bytes.chunks_exact_mut(part.size()) {
        let bits = element.iter().rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte));
        if part.holds(bits, Cmp::Ne, bits) {
            element.fill(0xff);
        }
    }
}

/// Runs one transfer on the GPU and on the host, with its ends `offsets` bytes into their buffers.
fn compare(
    ends: &[Buffers; 2],
    rng: &mut TestRng,
    action: Action,
    pattern: Pattern,
    offsets: [usize; 2],
    spans: [usize; 2],
) {
    use Memory::{Device, Pinned, Private};
    let to_device = [Private, Pinned, Device].map(|local| [Device, local]);
    let places = to_device.into_iter().chain([[Private, Device], [Pinned, Device]]);
    let mut before = [0, 1].map(|end| vec![0; offsets[end] + spans[end] + 64]);
    before.iter_mut().for_each(|bytes| rng.fill_bytes(bytes));
    let mut expected = before.clone();
    let [remote, local] = [0, 1].map(|end| expected[end].as_mut_ptr().wrapping_add(offsets[end]));
    // SAFETY: the vectors cover the pattern's spans.
    unsafe { copy::transfer(action, pattern, remote, local) };
    let tidy = |bytes: &mut [u8]| {
        if let Action::Accumulate { scalar, .. } = action {
            canonical(scalar, &mut bytes[offsets[0]..]);
        }
    };
    tidy(&mut expected[0]);

    for memory in places {
        (0..2).for_each(|end| ends[end].exchange(Action::Put, memory[end], &mut before[end]));
        let [remote, local] = [0, 1].map(|end| ends[end].local(memory[end]).skip(offsets[end]));
        let completion = if rng.random() { Completion::Blocking } else { Completion::Deferred };
        let transfer = Transfer { action, pattern, local, completion };
        // SAFETY: the buffers cover the pattern's spans.
        unsafe {
            ends[0]
                .gpu
                .transfer(GpuClient::Program, remote.ptr, remote.on_device, transfer)
                .unwrap()
        };
        if completion == Completion::Deferred {
            ends[0].gpu.quiet().unwrap();
        }
        let mut found = [0, 1].map(|end| ends[end].read(memory[end], before[end].len()));
        tidy(&mut found[0]);
        let what = format!("{pattern:?}");
        assert!(found == expected, "{action:?} on {memory:?} at {offsets:?}: {what:.300}");
    }
}

/// Runs, grids and index lists of `element`-byte elements, of about `size` elements each.
fn compare_patterns(
    ends: &[Buffers; 2],
    rng: &mut TestRng,
    action: Action,
    element: usize,
    size: usize,
) {
    let align = if rng.random() { 16 } else { 1 };
    let offsets = [(); 2].map(|()| align * rng.random_range(0..8));
    let run = element * rng.random_range(size / 2..=size);
    compare(ends, rng, action, Pattern::Run(run), offsets, [run; 2]);

    let block = element * rng.random_range(1..=3);
    let counts = [rng.random_range(1..=3), size / 18 + 1, rng.random_range(1..=2)];
    let (mut remote, mut local, mut below) = (block, block, 0);
    let dims = counts.map(|count| {
        let [remote_stride, local_stride] =
            [remote, local].map(|span| span + element * rng.random_range(0..2));
        let collides = size < 1000 && rng.random_ratio(1, 6);
        let backwards = rng.random_ratio(1, 4);
        (remote, local) = (remote_stride * count, local_stride * count);
        below += if backwards { local_stride * (count - 1) } else { 0 };
        let local = local_stride.cast_signed() * if backwards { -1 } else { 1 };
        Dim { count, remote: if collides { element } else { remote_stride }, local }
    });
    let grid = Grid::new(block, dims.into_iter()).unwrap();
    let (shifted, spans) = ([offsets[0], offsets[1] + below], [remote, local - below]);
    compare(ends, rng, action, grid.pattern(), shifted, spans);

    let indices: Vec<_> = (0..size / 3).map(|_| rng.random_range(0..size / 3)).collect();
    let pattern = Pattern::Indexed { block, indices: &indices };
    compare(ends, rng, action, pattern, offsets, [pattern.remote_span(), pattern.bytes()]);
}

fn two_ends() -> [Buffers; 2] {
    let gpu = LocalGpu::open(0).unwrap();
    [Buffers::new(&gpu), Buffers::new(&gpu)]
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_copies_like_the_host() {
    let (ends, mut rng) = (two_ends(), seeded());
    for len in (1..40).chain([65_535, 65_536, 65_537]) {
        ends[0].gpu.device.is_shared.store(len != 39, std::sync::atomic::Ordering::Relaxed);
        compare(&ends, &mut rng, Action::Put, Pattern::Run(len), [len % 7, 3], [len; 2]);
    }
    for action in [Action::Put, Action::Get] {
        for element in [1, 2, 3, 4, 8, 16, 24] {
            for size in [1, 2, 7, 40, 300, 5000] {
                compare_patterns(&ends, &mut rng, action, element, size);
            }
        }
        compare_patterns(&ends, &mut rng, action, 12, 250_000);
        compare(&ends, &mut rng, action, Pattern::Run(LEN - 99), [1, 2], [LEN - 99; 2]);
        let large = Pattern::Indexed { block: 1 << 21 | 8, indices: &[2, 0, 2] };
        compare(&ends, &mut rng, action, large, [0, 8], [large.remote_span(), large.bytes()]);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_accumulates_like_the_host() {
    let (ends, mut rng) = (two_ends(), seeded());
    for scalar in scalars() {
        let large = (scalar.width == 8).then_some(200_000);
        for size in [1, 50, 900, 20_000].into_iter().chain(large) {
            let scale = if size == 900 { scalar.whole(-3) } else { rng.random() };
            let action = Action::Accumulate { scalar, scale };
            compare_patterns(&ends, &mut rng, action, scalar.size(), size);
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_copies_overlapping_runs_like_the_host() {
    let [buffers, _] = two_ends();
    let mut expected: Vec<u8> = (0..3_000_000_u32).map(|n| (n % 251) as u8).collect();
    buffers.exchange(Action::Put, Memory::Device, &mut expected);
    for (to, from) in [(0, 24), (4099, 0)] {
        let (base, len) = (buffers.local(Memory::Device), 2_900_000);
        let transfer = Transfer::run(Action::Put, base.skip(from), len);
        // SAFETY: both runs lie in the buffer.
        unsafe {
            buffers.gpu.transfer(GpuClient::Program, base.skip(to).ptr, true, transfer).unwrap()
        };
        expected.copy_within(from..from + len, to);
        assert!(buffers.read(Memory::Device, expected.len()) == expected);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_applies_atomics_like_the_host_from_any_thread() {
    use Operator::{Product, Sum};
    let [buffers, _] = two_ends();
    let combining = Operator::ALL.map(AtomicOp::Combine);
    let ops =
        [&[AtomicOp::Fetch, AtomicOp::Set, AtomicOp::Swap, AtomicOp::CompareSwap], &combining[..]]
            .concat();
    let check = |rng: &mut TestRng, polling: &mut PollingKernel, scalar: Scalar, op| {
        let ones = Scalar::unsigned(scalar.width).whole(-1);
        let mut pick = || {
            [0, 1, ones, ones >> 1, ones ^ ones >> 1, rng.random::<u128>() & ones]
                [rng.random_range(0..9).min(5)]
        };
        let (start, value, other) = (pick(), pick(), pick());
        let atomic =
            Atomic { op, scalar, value, compare: if rng.random() { start } else { other } };
        let (at, fetch) =
            (scalar.size() * rng.random_range(1..3), op != AtomicOp::Set && rng.random());
        let mut words = [0x5a5a_a5a5_1234_9876_u64; 4];
        let expected: &mut [u8] = bytemuck::cast_slice_mut(&mut words);
        expected[at..][..scalar.size()].copy_from_slice(&start.to_le_bytes()[..scalar.size()]);
        buffers.exchange(Action::Put, Memory::Device, expected);
        // SAFETY: both words are aligned and in bounds.
        let old = unsafe {
            atomic.apply(expected.as_mut_ptr().add(at));
            let word = buffers.device.base().add(at);
            if rng.random() {
                buffers.gpu.atomic(GpuClient::Program, word, atomic, fetch).unwrap()
            } else {
                buffers.gpu.quiet().unwrap();
                u128::from(polling.insist(word, atomic)) * u128::from(fetch)
            }
        };
        let mut found = buffers.read(Memory::Device, expected.len());
        if matches!(op, AtomicOp::Combine(Sum | Product)) {
            canonical(scalar, &mut found);
            canonical(scalar, expected);
        }
        let expected = (if fetch { start } else { 0 }, &expected[..]);
        assert_eq!((old, &found[..]), expected, "{atomic:x?} on {start:x}");
    };
    let all = || {
        let (mut rng, mut polling) = (seeded(), PollingKernel::new(&buffers.gpu.device).unwrap());
        for scalar in atomic_scalars() {
            ops.iter()
                .for_each(|&op| (0..80).for_each(|_| check(&mut rng, &mut polling, scalar, op)));
        }
    };
    std::thread::scope(|scope| scope.spawn(all).join().unwrap());
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_applies_each_request_once_while_polling_kernels_come_and_go() {
    let ([buffers, _], mut rng) = (two_ends(), seeded());
    buffers.exchange(Action::Put, Memory::Device, &mut [0; 8]);
    buffers.gpu.quiet().unwrap();
    let mut polling = PollingKernel::new(&buffers.gpu.device).unwrap();
    let step = 0x1_0000_0001;
    let add = Atomic::new(AtomicOp::Combine(Operator::Sum), Scalar::unsigned(8), step.into());
    for count in 0..20_000 {
        // SAFETY: the word is aligned, and no other work is left.
        assert_eq!(unsafe { polling.insist(buffers.device.base(), add) }, count * step);
        // Pauses of every length make some requests cross the kernel's end.
        let until = Instant::now() + Duration::from_nanos(rng.random_range(0..80_000));
        while Instant::now() < until {}
    }
    assert!(polling.sequence > 20_000, "no request was left behind");
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_lets_no_polling_kernel_overtake_a_put() {
    let [to, from] = two_ends();
    let (gpu, scalar) = (&to.gpu, Scalar::unsigned(8));
    let requests = || crate::base::lock(&gpu.queue).polling.as_ref().map(|kernel| kernel.sequence);
    let swap = |buffers: &Buffers, value| {
        let atomic = Atomic::new(AtomicOp::Swap, scalar, value);
        // SAFETY: the word is the buffer's last.
        unsafe {
            gpu.atomic(GpuClient::Program, buffers.device.base().add(LEN - 8), atomic, true)
                .unwrap()
        }
    };
    let put = Transfer::run(Action::Put, from.local(Memory::Device), LEN);
    for round in 1..=200 {
        // A run of words goes on until a polling kernel, if the GPU has any, has just taken one.
        loop {
            let before = requests();
            swap(&from, round);
            if before.is_none() || requests() > before {
                break;
            }
        }
        let put = Transfer { completion: Completion::Deferred, ..put };
        // SAFETY: both buffers have `LEN` bytes.
        unsafe { gpu.transfer(GpuClient::Program, to.device.base(), true, put).unwrap() };
        assert_eq!(swap(&to, 0), round);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_keeps_the_order_of_waits_and_writes_beside_other_gpus() {
    let [buffers, _] = two_ends();
    let device = &buffers.gpu.device;
    device.has_peer_gpus.store(true, std::sync::atomic::Ordering::Relaxed);
    let (stream, words) = (EngineStream::new(device).unwrap(), buffers.pinned.base());
    let word = |index: usize| device.pins.on_gpu(words.wrapping_add(8 * index)).unwrap();
    let pass_on = |at| [MemOp::wait(word(at), 8, Cmp::Eq, 7), MemOp::write(word(at + 1), 4, 7)];
    // SAFETY: the words are pinned.
    unsafe { stream.get().mem_ops(&(0..40).flat_map(pass_on).collect::<Vec<_>>()).unwrap() };
    std::thread::sleep(Duration::from_millis(20));
    assert_eq!(buffers.read(Memory::Pinned, 41 * 8), [0; 41 * 8]);
    buffers.exchange(Action::Put, Memory::Pinned, &mut [7]);
    drop(stream);
    assert_eq!(buffers.read(Memory::Pinned, 41 * 8), 7_u64.to_le_bytes().repeat(41));
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_reports_running_out_of_memory_in_the_drivers_words() {
    let message = LocalGpu::open(0).unwrap().allocate(1 << 46).map(drop).unwrap_err().to_string();
    let start = "cannot allocate 70368744177664 bytes of device memory";
    assert!(message.starts_with(start) && message.contains("out of memory"), "{message}");
}
