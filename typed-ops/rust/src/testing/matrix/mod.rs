//! The generated tests: every operation, for every name of every type, in every form.
//!
//! The macro supplies a table with one line for each typed function. The checks here are untyped,
//! so they are compiled once; each compares the engine with a naive model of its primitive. One job
//! runs all selected cells, for each number of PEs.

mod arguments;
mod atomics;
mod bench;
mod collectives;
mod model;
mod on_gpu;
mod runner;
mod transfers;
mod waits;

use std::collections::HashMap;
use std::process::ExitCode;

pub use arguments::{AnyHandle, Arguments, Output};
pub use on_gpu::{DeviceEntry, StreamEntry, kernel_sources, run_on_gpu};
use symheap_spec::{Form, Operation, Primitive, Spec, Type};

/// Calls one typed function.
pub type Function = fn(&AnyHandle, &Arguments) -> Output;

/// A type's name, a method's name, and the function of that name.
pub type Entry = (&'static str, &'static str, Function);

struct Cell<'a> {
    /// Such as `atomic_compare_swap::uint64::ctx_nbi`.
    name: String,
    operation: &'a Operation,
    ty: &'a Type,
    form: Form,
    /// Whether it goes through a context on the team of all PEs in reverse, and not the world.
    on_context: bool,
    route: Route,
}

/// Who makes a cell's calls.
#[derive(Clone, Copy)]
enum Route {
    Host(Function),
    Stream(fn(&crate::gpu::Stream, &Arguments)),
    Kernel(on_gpu::Caller),
}

impl Cell<'_> {
    fn needs_card(&self) -> bool {
        !matches!(self.route, Route::Host(_))
    }

    fn check(&self, bench: &bench::Bench) {
        match &self.operation.primitive {
            Primitive::Put(layout) => transfers::put(bench, *layout),
            Primitive::Get(layout) => transfers::get(bench, *layout),
            Primitive::Accumulate(layout) => transfers::accumulate(bench, *layout),
            Primitive::Store => transfers::store(bench),
            Primitive::Load => transfers::load(bench),
            Primitive::PutSignal => transfers::put_signal(bench),
            Primitive::Atomic(atomic) => atomics::check(bench, atomic),
            Primitive::Peek => waits::peek(bench),
            &Primitive::Watch { blocks, goal, vector } => {
                waits::Watch { blocks, goal, vector }.check(bench)
            }
            collective => collectives::check(bench, collective),
        }
    }
}

/// The `main` of a matrix test, for symheap's own types or for those in the YAML text `own_types`.
pub fn run(own_types: Option<&[u8]>, table: &[Entry]) -> ExitCode {
    let builtin = Spec::builtin().expect("the macro has checked it");
    let own =
        own_types.map(|text| builtin.with_types_of("", text).expect("the macro has checked it"));
    let spec = own.as_ref().unwrap_or(builtin);
    let functions: HashMap<_, _> =
        table.iter().map(|&(name, method, function)| ((name, method), function)).collect();

    let mut cells = Vec::new();
    for (ty, name) in spec.names().filter(|(ty, _)| ty.rust().is_some()) {
        for operation in spec.operations_of(name) {
            for (form, method) in operation.methods() {
                let route = Route::Host(functions[&(name.name.as_str(), method.as_str())]);
                for (handle, on_context) in [("world", false), ("ctx", true)] {
                    let suffix = &method[operation.name.len()..];
                    let name = format!("{}::{}::{handle}{suffix}", operation.name, name.name);
                    cells.push(Cell { name, operation, ty, form, on_context, route });
                }
            }
        }
    }
    runner::run(cells)
}
