//! The matrix: a test of every operation, for every type and form that a spec grants.
//!
//! Each combination is a [`Cell`]. Its check calls the typed function on every PE, and compares the
//! result with a naive model. The checks work on bytes, so they are compiled once for all types, and
//! they reach the library only through a [`FrontEnd`]. [`run`] starts one job for each number of PEs,
//! runs all selected cells in it, and reports each cell as a test.
//!
//! Programs use this crate through `symheap::matrix!`.

#![forbid(unsafe_code)]

mod atomics;
mod batches;
mod collectives;
mod front_end;
mod harness;
mod model;
mod runner;
mod transfers;
mod waits;

pub use front_end::{Allocation, AnyArgument, FrontEnd, Invoke, Span, allocation_size};
pub use harness::check;
pub use runner::{Report, run};
use symheap_spec::{Form, OperationSpec, Spec, Type};

/// The length of the arrays that cells pass by value.
pub const ARRAY_LEN: usize = 3;

/// One operation, for one type, in one form.
pub struct Cell<'a, R> {
    /// Such as `atomic_compare_swap::uint64::ctx_nbi`.
    pub name: String,
    /// The operation.
    pub operation: &'a OperationSpec,
    /// The type.
    pub ty: &'a Type,
    /// The form.
    pub form: Form,
    /// Whether it goes through a context on the team of all PEs in reverse, and not the world.
    pub on_context: bool,
    /// Whether it is the operation's batch on a distributed array.
    pub is_batch: bool,
    /// Whether a GPU makes its calls. Such a cell is ignored unless it is asked for.
    pub on_gpu: bool,
    /// Whether its check runs twice, with the same calls, which the second time replay the first's.
    pub is_replayed: bool,
    /// What the front end needs to make its calls.
    pub route: R,
}

/// [`run`] for the host's cells: those of symheap's own types, or of the types in the YAML text
/// `own_types`. `routes` has the name of a type and of a method, and the route for those.
pub fn run_on_host<R: Copy>(
    own_types: Option<&[u8]>,
    routes: &[(&str, &str, R)],
    as_pe: impl FnOnce(&[Cell<R>], &mut Report) -> symheap_core::base::Result<()>,
) -> std::process::ExitCode {
    let builtin = Spec::builtin().expect("the macro has checked it");
    let own =
        own_types.map(|text| builtin.with_types_of("", text).expect("the macro has checked it"));
    let spec = own.as_ref().unwrap_or(builtin);
    let routes: std::collections::HashMap<_, _> =
        routes.iter().map(|&(name, method, route)| ((name, method), route)).collect();

    run(host_cells(spec, |name, method| routes[&(name, method)]), as_pe)
}

/// The cells that the host runs. `route` is given the names of a type and of a method.
pub fn host_cells<R>(spec: &Spec, route: impl Fn(&str, &str) -> R) -> Vec<Cell<'_, R>> {
    let mut cells = Vec::new();
    for (ty, type_name) in spec.names().filter(|(ty, _)| ty.rust().is_some()) {
        for operation in spec.operations_of(type_name) {
            let batch = operation.batch_method().map(|method| (Form::Blocking, method, true));
            let methods = operation.methods().map(|(form, method)| (form, method, false));
            for (form, method, is_batch) in methods.chain(batch) {
                for (handle, on_context) in [("world", false), ("ctx", true)] {
                    let suffix = &method[operation.name.len()..];
                    let name = format!("{}::{}::{handle}{suffix}", operation.name, type_name.name);
                    cells.push(Cell {
                        name,
                        operation,
                        ty,
                        form,
                        on_context,
                        is_batch,
                        on_gpu: false,
                        is_replayed: false,
                        route: route(&type_name.name, &method),
                    });
                }
            }
        }
    }
    cells
}
