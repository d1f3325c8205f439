//! The GPU's matrix: the same checks as the host's, with each call made on a stream or by a kernel.

use std::collections::HashMap;
use std::fmt::Write;
use std::process::ExitCode;

use bytemuck::{Pod, Zeroable};
use symheap_spec::{Form, Goal, Kind, Name, Primitive, Spec};

use super::arguments::{AnyHandle, Argument, Arguments, Memory};
use super::{Cell, Route, runner};
use crate::gpu::{Launch, Module, Stream};
use crate::operations::to_bits;
use crate::{AllocOptions, Failure, HeapKind, Signal, Sym, World};

/// A Rust type, an operation, and the stream's method for them.
pub type StreamEntry = (&'static str, &'static str, fn(&Stream, &Arguments));

/// A function template of the device library.
pub struct DeviceEntry {
    /// The operation that it is a form of.
    pub operation: &'static str,
    /// Its name.
    pub function: &'static str,
    /// Whether a thread, a wave or a workgroup may call it.
    pub takes_group: bool,
    /// The names of its parameters.
    pub parameters: &'static [&'static str],
}

/// A kernel in which one group calls a function.
#[derive(Clone, Copy)]
pub(super) struct Caller {
    entry: &'static DeviceEntry,
    group: &'static str,
}

impl Caller {
    fn kernel(self) -> String {
        format!("{}_by_{}", self.entry.function, self.group)
    }
}

/// The `main` of the GPU's matrix.
pub fn run_on_gpu(streams: &[StreamEntry], kernels: &'static [DeviceEntry]) -> ExitCode {
    runner::run(cells(streams, kernels))
}

/// The source of the kernels for each type.
pub fn kernel_sources(kernels: &'static [DeviceEntry]) -> Vec<(&'static str, String)> {
    sources(&cells(&[], kernels))
}

fn cells(streams: &[StreamEntry], kernels: &'static [DeviceEntry]) -> Vec<Cell<'static>> {
    let spec = Spec::builtin().expect("the macro has checked it");
    let mut cells = Vec::new();
    for ty in spec.types.iter().filter(|ty| ty.rust().is_some()) {
        for operation in spec
            .operations
            .iter()
            .filter(|operation| ty.is_in(&operation.class) && operation.suits_card(ty))
        {
            let mut add = |label: String, form, on_context, route| {
                let name = format!("{}::{}::{label}", operation.name, ty.names[0].name);
                cells.push(Cell { name, operation, ty, form, on_context, route });
            };
            for entry in
                streams.iter().filter(|entry| (entry.0, entry.1) == (&ty.key, &operation.name))
            {
                add("stream".into(), Form::Nonblocking, false, Route::Stream(entry.2));
                add("team_stream".into(), Form::Nonblocking, true, Route::Stream(entry.2));
            }
            for entry in kernels.iter().filter(|entry| entry.operation == operation.name) {
                let suffix = &entry.function[operation.name.len()..];
                let form = if suffix.is_empty() { Form::Blocking } else { Form::Nonblocking };
                let callers: &[_] = match (entry.takes_group, entry.parameters.contains(&"team")) {
                    (true, _) => &[("Thread", false), ("Wave", true), ("Workgroup", false)],
                    (false, true) => &[("Thread", false), ("Thread", true)],
                    (false, false) => &[("Thread", false)],
                };
                for &(group, on_team) in callers {
                    let label = format!(
                        "{}{}{suffix}",
                        if on_team { "team_" } else { "" },
                        group.to_lowercase()
                    );
                    add(label, form, on_team, Route::Kernel(Caller { entry, group }));
                }
            }
        }
    }
    cells
}

fn sources<'a>(cells: &[Cell<'a>]) -> Vec<(&'a str, String)> {
    let source = |cells: &[Cell<'a>]| {
        let (ty, Name { name, c, .. }) = (cells[0].ty, &cells[0].ty.names[0]);
        let element =
            c.clone().filter(|_| ty.kind != Kind::Complex).unwrap_or(format!("symheap::{name}_t"));
        let (mut text, mut made) =
            (format!("#define ELEMENT {element}\n{}", include_str!("kernel.cu")), Vec::new());
        for cell in cells {
            let Route::Kernel(caller @ Caller { entry, group }) = cell.route else { continue };
            if !made.contains(&caller.kernel()) {
                let arguments: Vec<_> = (0..entry.parameters.len())
                    .map(|index| format!("call.arguments[{index}]"))
                    .collect();
                let by = if entry.takes_group { format!("{group}, ") } else { String::new() };
                let (kernel, function, arguments) =
                    (caller.kernel(), entry.function, arguments.join(", "));
                _ = writeln!(
                    text,
                    "CELL({kernel}, {group}, symheap::{function}<{by}T>({arguments}))"
                );
                made.push(kernel);
            }
        }
        (!made.is_empty()).then_some((ty.key.as_str(), text))
    };
    cells.chunk_by(|a, b| a.ty.key == b.ty.key).filter_map(source).collect()
}

/// A kernel's arguments, each in the low bytes of its place, and where its answer goes.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Call {
    arguments: [[u64; 2]; 8],
    answer: u64,
}

/// Places, in words of 16 bytes, for what a kernel takes and gives through memory.
const ANSWER: usize = 0;
const INDICES: usize = 1;
const STATUS: usize = 16;
const VALUES: usize = 32;

/// What the cells on a GPU share.
pub(super) struct Rig<'a> {
    stream: Stream,
    modules: HashMap<&'a str, Module>,
    /// Stands in for private memory, which a card cannot reach.
    pub(super) pinned: Sym<u8>,
    notes: Sym<u128>,
}

impl<'a> Rig<'a> {
    pub(super) fn new(world: &World, cells: &[Cell<'a>], bytes: usize) -> Result<Self, Failure> {
        let (gpu, pinned) = (world.gpu()?, AllocOptions::new().heap(HeapKind::Pinned));
        let sources = sources(cells);
        let modules = std::thread::scope(|scope| {
            let compile = |(key, text): &(&'a str, String)| Ok((*key, gpu.compile(text)?));
            let threads: Vec<_> =
                sources.iter().map(|source| scope.spawn(move || compile(source))).collect();
            threads
                .into_iter()
                .map(|thread| thread.join().expect("compiling does not panic"))
                .collect::<crate::Result<_>>()
        })?;
        let (pinned, notes) = (world.alloc_with(bytes, pinned)?, world.alloc_with(64, pinned)?);
        Ok(Self { stream: gpu.stream()?, modules, pinned, notes })
    }

    pub(super) fn on_stream(
        &self,
        cell: &Cell,
        handle: &AnyHandle,
        method: fn(&Stream, &Arguments),
        arguments: &Arguments,
    ) -> Vec<u128> {
        method(&self.stream.on(handle), arguments);
        self.stream.synchronize().expect("the stream's work succeeds");
        // A stream's wait returns nothing, so this stands in: the word as it is once that is over.
        let is_wait = matches!(cell.operation.primitive, Primitive::Watch { .. });
        Vec::from_iter(is_wait.then(|| arguments.symref::<u64>("word").read().into()))
    }

    pub(super) fn in_kernel(
        &self,
        cell: &Cell,
        handle: &AnyHandle,
        caller: Caller,
        arguments: &Arguments,
    ) -> Vec<u128> {
        let mut call = Call {
            answer: self.address(handle, self.notes.slice(ANSWER..).cast()) as u64,
            ..Call::zeroed()
        };
        for (place, name) in call.arguments.iter_mut().zip(caller.entry.parameters) {
            *place = bytemuck::cast(self.argument(cell, handle, name, arguments));
        }
        self.notes.at(ANSWER).write(0);
        let kernel = self.modules[cell.ty.key.as_str()]
            .kernel(&caller.kernel())
            .expect("each caller has a kernel");
        // SAFETY: the kernel takes a `Call`, whose buffers are the cell's. The last wave is a short one.
        let launched =
            unsafe { self.stream.launch(&kernel, Launch::new_3d([1; 3], [20, 2, 2]), &[&call]) };
        launched.and_then(|()| self.stream.synchronize()).expect("the kernel succeeds");

        let answer = self.notes.at(ANSWER).read();
        match (&cell.operation.primitive, cell.form) {
            (Primitive::Watch { goal: Some(Goal::All), blocks: true, .. }, _) => Vec::new(),
            (Primitive::Watch { goal: Some(Goal::Any), .. }, _) if answer == usize::MAX as u128 => {
                Vec::new()
            }
            (Primitive::Watch { goal: Some(Goal::Some), .. }, _) => {
                let indices =
                    self.notes.slice(INDICES..STATUS).cast::<usize>().slice(..answer as usize);
                indices.to_vec().into_iter().map(to_bits).collect()
            }
            (Primitive::Watch { .. } | Primitive::Load | Primitive::Peek, _) => vec![answer],
            (Primitive::Atomic(atomic), Form::Blocking) if atomic.fetch => vec![answer],
            _ => Vec::new(),
        }
    }

    fn address(&self, handle: &AnyHandle, view: crate::SymSlice<u8>) -> u128 {
        handle.0.job().address_on_card("a cell", view.addr.expect_local(view.len())).addr() as u128
    }

    /// The bits of a device function's parameter, from the arguments of the host's.
    fn argument(&self, cell: &Cell, handle: &AnyHandle, name: &str, arguments: &Arguments) -> u128 {
        let find = |name: &str| {
            arguments.0.iter().find(|argument| argument.0 == name).map(|argument| argument.1)
        };
        let note = |place: usize, bytes: &[u8]| {
            let view = self.notes.slice(place..).cast::<u8>();
            view.slice(..bytes.len()).write(bytes);
            self.address(handle, view)
        };
        let given = match name {
            "team" => return handle.0.team().for_kernels(handle.0.job(), "a cell") as u128,
            "indices" => return note(INDICES, &[]),
            "count" if !cell.operation.primitive.is_collective() => {
                find("words").or(find("source"))
            }
            "fetched" => find("old"),
            "status" => find("skip"),
            "op" => find("signal"),
            _ => find(name),
        };
        match (name, given) {
            ("count", Some(Argument::Memory(Memory::Symmetric(view)))) => {
                (view.len() / cell.ty.size) as u128
            }
            (_, Some(Argument::Memory(Memory::Symmetric(view)))) => self.address(handle, view),
            (_, Some(Argument::Value(bits))) => bits,
            (_, Some(Argument::Number(number))) => number as u128,
            (_, Some(Argument::Cmp(cmp))) => cmp as u128,
            ("op", Some(Argument::Signal(signal))) => matches!(signal, Signal::Add(_)).into(),
            (_, Some(Argument::Signal(Signal::Set(value) | Signal::Add(value)))) => value.into(),
            (_, Some(Argument::Skip(None))) => 0,
            (_, Some(Argument::Skip(Some(skip)))) => note(
                STATUS,
                bytemuck::cast_slice(&Vec::from_iter(skip.iter().copied().map(i32::from))),
            ),
            (_, Some(Argument::Values(values))) => note(
                VALUES,
                &Vec::from_iter(
                    values
                        .iter()
                        .flat_map(|bits| bits.to_le_bytes().into_iter().take(cell.ty.size)),
                ),
            ),
            _ => panic!("the matrix passes no `{name}` that a kernel can take"),
        }
    }
}
