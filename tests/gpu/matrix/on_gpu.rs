//! The GPU's matrix: the same checks as the host's, with each call made on a stream, in a
//! graph or by a kernel.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::Write;
use std::process::ExitCode;

use bytemuck::{Pod, Zeroable};
use symheap::__private::matrix::{AnyHandle, CellArguments, check_cells};
use symheap::gpu::{Graph, Launch, Module, Stream};
use symheap::{AllocOptions, Failure, HeapKind, Sym, World};
use symheap_matrix::{AnyArgument, Cell};
use symheap_spec::{Form, Name, Primitive, Spec, TypeKind, WaitGoal};

/// Who makes a cell's calls.
#[derive(Clone, Copy)]
enum Route {
    Stream(fn(&Stream, &CellArguments)),
    Kernel(Caller),
}

/// A Rust type, an operation, and the stream's method for them.
pub(crate) type StreamEntry = (&'static str, &'static str, fn(&Stream, &CellArguments));

/// A function template of the device library.
pub(crate) struct DeviceEntry {
    /// The operation that it is a form of.
    pub(crate) operation: &'static str,
    /// Its name.
    pub(crate) function: &'static str,
    /// Whether a thread, a wave or a workgroup may call it.
    pub(crate) takes_group: bool,
    /// The names of its parameters.
    pub(crate) parameters: &'static [&'static str],
}

/// A kernel in which one group calls a function.
#[derive(Clone, Copy)]
struct Caller {
    entry: &'static DeviceEntry,
    group: &'static str,
}

impl Caller {
    fn kernel(self) -> String {
        format!("{}_by_{}", self.entry.function, self.group)
    }
}

/// The `main` of the GPU's matrix.
pub(crate) fn run_on_gpu(streams: &[StreamEntry], kernels: &'static [DeviceEntry]) -> ExitCode {
    symheap_matrix::run(cells(streams, kernels), |cells, report| {
        symheap::run(|world| {
            let rig = Rig::new(world, cells)?;
            check_cells(world, cells, report, |cell, handle, arguments| match cell.route {
                Route::Stream(method) => rig.on_stream(cell, handle, method, arguments),
                Route::Kernel(caller) => rig.in_kernel(cell, handle, caller, arguments),
            })
        })
    })
}

/// The source of the kernels for each type.
#[allow(dead_code, reason = "it is for the test of the compilers")]
pub(crate) fn kernel_sources(kernels: &'static [DeviceEntry]) -> Vec<(&'static str, String)> {
    sources(&cells(&[], kernels))
}

fn cells(streams: &[StreamEntry], kernels: &'static [DeviceEntry]) -> Vec<Cell<'static, Route>> {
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
                let (on_gpu, is_replayed) = (true, label.ends_with("replayed"));
                cells.push(Cell {
                    is_batch: false,
                    name,
                    operation,
                    ty,
                    form,
                    on_context,
                    on_gpu,
                    is_replayed,
                    route,
                });
            };
            for entry in
                streams.iter().filter(|entry| (entry.0, entry.1) == (&ty.key, &operation.name))
            {
                for label in ["stream", "replayed"] {
                    add(label.into(), Form::Nonblocking, false, Route::Stream(entry.2));
                    add(format!("team_{label}"), Form::Nonblocking, true, Route::Stream(entry.2));
                }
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

fn sources<'a>(cells: &[Cell<'a, Route>]) -> Vec<(&'a str, String)> {
    let source = |cells: &[Cell<'a, Route>]| {
        let (ty, Name { name, c, .. }) = (cells[0].ty, &cells[0].ty.names[0]);
        let element = c
            .clone()
            .filter(|_| ty.kind != TypeKind::Complex)
            .unwrap_or(format!("symheap::{name}_t"));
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
struct DeviceCall {
    arguments: [[u64; 2]; 8],
    answer: u64,
}

/// Places, in words of 16 bytes, for what a kernel takes and gives through memory.
const ANSWER: usize = 0;
const INDICES: usize = 1;
const STATUS: usize = 16;
const VALUES: usize = 32;

/// What the cells on a GPU share.
struct Rig<'a> {
    stream: Stream,
    modules: HashMap<&'a str, Module>,
    notes: Sym<u128>,
    /// The latest replayed cell's name, and its graphs by their calls' arguments.
    graphs: RefCell<(String, HashMap<String, Graph>)>,
}

impl<'a> Rig<'a> {
    fn new(world: &World, cells: &[Cell<'a, Route>]) -> Result<Self, Failure> {
        let (gpu, pinned) = (world.gpu()?, AllocOptions::new().heap(HeapKind::Pinned));
        let sources = sources(cells);
        let modules = std::thread::scope(|scope| {
            let compile = |(key, text): &(&'a str, String)| Ok((*key, gpu.compile(text)?));
            let threads: Vec<_> =
                sources.iter().map(|source| scope.spawn(move || compile(source))).collect();
            threads
                .into_iter()
                .map(|thread| thread.join().expect("compiling does not panic"))
                .collect::<symheap::Result<_>>()
        })?;
        let (stream, notes) = (gpu.stream()?, world.alloc_with(64, pinned)?);
        Ok(Self { stream, modules, notes, graphs: RefCell::default() })
    }

    fn on_stream(
        &self,
        cell: &Cell<Route>,
        handle: &AnyHandle,
        method: fn(&Stream, &CellArguments),
        arguments: &CellArguments,
    ) -> Vec<u128> {
        let enqueue = || method(&self.stream.on(handle), arguments);
        if cell.is_replayed {
            let (name, graphs) = &mut *self.graphs.borrow_mut();
            if *name != cell.name {
                (*name, *graphs) = (cell.name.clone(), HashMap::new());
            }
            let capture = || self.stream.capture(enqueue).expect("the capture succeeds");
            let graph = graphs.entry(format!("{arguments:?}")).or_insert_with(capture);
            // SAFETY: its buffers and its team last as long as the cells.
            unsafe { self.stream.replay(graph) }.expect("the launch succeeds");
        } else {
            enqueue();
        }
        self.stream.synchronize().expect("the stream's work succeeds");
        // A stream's wait returns nothing, so this stands in: the word as it is once that is over.
        let is_wait = matches!(cell.operation.primitive, Primitive::Watch { .. });
        Vec::from_iter(is_wait.then(|| arguments.symref::<u64>("word").read().into()))
    }

    fn in_kernel(
        &self,
        cell: &Cell<Route>,
        handle: &AnyHandle,
        caller: Caller,
        arguments: &CellArguments,
    ) -> Vec<u128> {
        let mut call = DeviceCall {
            answer: self.address(handle, self.notes.slice(ANSWER..).cast()) as u64,
            ..DeviceCall::zeroed()
        };
        for (place, name) in call.arguments.iter_mut().zip(caller.entry.parameters) {
            *place = bytemuck::cast(self.argument(cell, handle, name, arguments));
        }
        self.notes.at(ANSWER).write(0);
        let kernel = self.modules[cell.ty.key.as_str()]
            .kernel(&caller.kernel())
            .expect("each caller has a kernel");
        // SAFETY: the kernel takes a `DeviceCall`, whose buffers are the cell's. The last wave is a short one.
        let launched =
            unsafe { self.stream.launch(&kernel, Launch::new_3d([1; 3], [20, 2, 2]), &[&call]) };
        launched.and_then(|()| self.stream.synchronize()).expect("the kernel succeeds");

        let answer = self.notes.at(ANSWER).read();
        match (&cell.operation.primitive, cell.form) {
            (Primitive::Watch { goal: Some(WaitGoal::All), blocks: true, .. }, _) => Vec::new(),
            (Primitive::Watch { goal: Some(WaitGoal::Any), .. }, _)
                if answer == usize::MAX as u128 =>
            {
                Vec::new()
            }
            (Primitive::Watch { goal: Some(WaitGoal::Some), .. }, _) => {
                let indices =
                    self.notes.slice(INDICES..STATUS).cast::<usize>().slice(..answer as usize);
                indices.to_vec().into_iter().map(|index| index as u128).collect()
            }
            (Primitive::Watch { .. } | Primitive::Peek, _) | (Primitive::Load, Form::Blocking) => {
                vec![answer]
            }
            (Primitive::Atomic(atomic), Form::Blocking) if atomic.fetch => vec![answer],
            _ => Vec::new(),
        }
    }

    fn address(&self, handle: &AnyHandle, view: symheap::SymSlice<u8>) -> u128 {
        handle.address_on_gpu(view) as u128
    }

    /// The bits of a device function's parameter, from the arguments of the host's.
    fn argument(
        &self,
        cell: &Cell<Route>,
        handle: &AnyHandle,
        name: &str,
        arguments: &CellArguments,
    ) -> u128 {
        let find = |name: &str| arguments.find(name);
        let note = |place: usize, bytes: &[u8]| {
            let view = self.notes.slice(place..).cast::<u8>();
            view.slice(..bytes.len()).write(bytes);
            self.address(handle, view)
        };
        let given = match name {
            "team" => return handle.team_on_gpu() as u128,
            "indices" => return note(INDICES, &[]),
            "count" if !cell.operation.primitive.is_collective() => {
                find("words").or(find("source"))
            }
            "fetched" => find("old").or(find("dest")),
            "status" => find("skip"),
            "op" => find("signal"),
            _ => find(name),
        };
        match (name, given) {
            ("count", Some(AnyArgument::Memory(span))) => (span.len / cell.ty.size) as u128,
            (_, Some(AnyArgument::Memory(span))) => self.address(handle, arguments.view(span)),
            (_, Some(AnyArgument::Value(bits))) => bits,
            (_, Some(AnyArgument::Number(number))) => number as u128,
            (_, Some(AnyArgument::Cmp(cmp))) => cmp as u128,
            ("op", Some(AnyArgument::Signal { adds, .. })) => adds.into(),
            (_, Some(AnyArgument::Signal { value, .. })) => value.into(),
            (_, Some(AnyArgument::Skip(None))) => 0,
            (_, Some(AnyArgument::Skip(Some(skip)))) => note(
                STATUS,
                bytemuck::cast_slice(&Vec::from_iter(skip.iter().copied().map(i32::from))),
            ),
            (_, Some(AnyArgument::Values(values))) => note(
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
