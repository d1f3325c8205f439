//! The cells of the C matrix: a call of every typed routine, and what its driver needs to check it.

use std::collections::BTreeMap;
use std::fmt::Write;

use symheap_spec::{AtomicOperator, Kind, Operand, Primitive, Spec};

use super::element::Element;
use super::routine::{Parameter, Routine, Scope};
use super::{headers, kernels, rocshmem};

/// The cells for C, those for C++, and those for a GPU compiler.
pub(crate) fn generate(spec: &Spec) -> Vec<(&'static str, String)> {
    let all = super::routines(spec);
    let typed =
        all.iter().filter(|routine| routine.operation.is_some() && routine.scope != Scope::Stream);
    let exports = typed.flat_map(|routine| routine.symbols().map(move |name| (name, routine)));
    let forms =
        ["shmem", "shmemx"].into_iter().flat_map(|prefix| headers::selections(prefix, &all));
    let generics: Vec<_> = forms
        .flat_map(|(name, routines)| {
            routines.into_iter().map(move |routine| (name.clone(), routine))
        })
        .collect();
    let wrappers = rocshmem::wrappers(&all);
    let on_gpu = gpu_cells(spec, &all, &wrappers);
    let wrappers = wrappers
        .iter()
        .filter(|wrapper| wrapper.scope != Scope::Stream)
        .map(|wrapper| (wrapper.name.clone(), wrapper));
    vec![
        ("cells.h", cells(exports.chain(generics.clone()))),
        ("cells.hpp", cells(wrappers.chain(generics))),
        ("gpu_cells.hpp", on_gpu),
    ]
}

/// Every routine on a stream, and rocSHMEM's functions in kernels. A GPU compiler takes a tenth of a
/// second for each of those, so they come for the name of each kind that is in the most classes.
fn gpu_cells(spec: &Spec, all: &[Routine], wrappers: &[Routine]) -> String {
    let is_chosen = |routine: &&Routine| match routine.element {
        Element::Named(ty, name) => {
            let of_kind =
                spec.names().filter(|(other, _)| other.kind == ty.kind).map(|(_, name)| name);
            of_kind.max_by_key(|name| name.classes.len()) == Some(name)
        }
        Element::Raw(_) => true,
    };
    let chosen = || wrappers.iter().filter(is_chosen);
    let group_forms: Vec<_> = chosen().flat_map(kernels::group_forms).collect();
    let in_kernels =
        chosen().filter(|wrapper| kernels::body(wrapper).is_some()).chain(&group_forms);
    let on_streams = all.iter().chain(chosen()).filter(|routine| routine.scope == Scope::Stream);
    let calls = in_kernels
        .map(|routine| (Caller::Kernel, routine))
        .chain(on_streams.map(|routine| (Caller::Stream, routine)));
    cells_by(calls.map(|(caller, routine)| (caller, routine.name.clone(), routine)))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Caller {
    Host,
    Kernel,
    Stream,
}

fn cells<'a>(calls: impl Iterator<Item = (String, &'a Routine<'a>)>) -> String {
    cells_by(calls.map(|(name, routine)| (Caller::Host, name, routine)))
}

/// For each type a function that makes call number `cell`, and a table that describes them.
fn cells_by<'a>(calls: impl Iterator<Item = (Caller, String, &'a Routine<'a>)>) -> String {
    let mut by_type = BTreeMap::<_, Vec<_>>::new();
    for (caller, name, routine) in calls {
        by_type.entry((routine.element.constant(), caller)).or_default().push((name, routine));
    }
    let (mut text, mut types) = (String::new(), String::new());
    for ((label, caller), calls) in by_type {
        let label = format!("{label}_{caller:?}");
        let (element, mut cases, mut rows) = (calls[0].1.element, String::new(), String::new());
        for (number, (name, routine)) in calls.iter().enumerate() {
            _ = writeln!(cases, "    case {number}: {}; return;", call(name, routine));
            _ = writeln!(rows, "    {{\"{name}\", {}}},", description(routine));
        }
        let (kind, size) = match element {
            _ if element.is_plain_char() => ("KIND_OF_CHAR".into(), 1),
            Element::Named(ty, _) => (ty.kind.word().to_uppercase(), ty.size),
            Element::Raw(size) => (Kind::Opaque.word().to_uppercase(), size),
        };
        let (head, body) = (
            "(size_t cell, struct arguments *a)\n",
            format!("    switch (cell) {{\n{cases}    }}\n"),
        );
        let call = format!("static void call_{label}{head}");
        let functions = match caller {
            Caller::Host => format!("{call}{{\n{body}}}"),
            Caller::Kernel => format!(
                "__global__ void {label}_call{head}{{\n    IN_KERNEL;\n{body}}}\n{call}{{ LAUNCH({label}_call); }}"
            ),
            Caller::Stream => format!(
                "static void {label}_call{head}{{\n{body}}}\n{call}{{ ENQUEUE({label}_call); }}"
            ),
        };
        _ = writeln!(
            text,
            "#define TYPE {}\n{functions}\n#undef TYPE\n\nstatic const struct cell cells_{label}[] = {{\n{rows}}};\n",
            element.c()
        );
        _ = writeln!(
            types,
            "    {{\"{}\", {kind}, {size}, call_{label}, cells_{label}, {}}},",
            element.c(),
            calls.len()
        );
    }
    format!("{text}static const struct type types[] = {{\n{types}}};\n")
}

fn call(name: &str, routine: &Routine) -> String {
    let argument = |Parameter { ty, name }: &Parameter| match ty.as_str() {
        "TYPE " => format!("*(TYPE *)a->{name}"),
        _ if ty.contains("TYPE") => format!("({ty})a->{name}"),
        _ => format!("a->{name}"),
    };
    let result = match routine.returns.as_str() {
        "void " => "",
        "TYPE " => "*(TYPE *)a->fetch = ",
        _ => "a->returned = ",
    };
    format!(
        "{result}{name}({})",
        Vec::from_iter(routine.parameters.iter().map(argument)).join(", ")
    )
}

/// The members of a `struct cell` after its name.
fn description(routine: &Routine) -> String {
    let has = |name| routine.arguments().contains(&name);
    let mut flags = vec![
        (has("ctx"), "ON_CONTEXT"),
        (has("PE_start"), "ON_ACTIVE_SET"),
        (routine.name.split('_').any(|word| word == "wave" || word == "wg"), "BY_GROUP"),
        (routine.returns != "void ", "RETURNS"),
        (has("fetch"), "FETCHES"),
        (has("cmp_values"), "VECTOR"),
        (has("ivar") && !has("cmp"), "UNTIL_CHANGED"),
        (routine.name.starts_with("roc") && routine.scope != Scope::Stream, "ROCSHMEM"),
    ];
    let mut operands = ["PASSED".to_string(), "PASSED".into()];
    let (check, option) = match &routine.operation.expect("the routine is typed").primitive {
        Primitive::Put(layout) => ("put", layout.word()),
        Primitive::Get(layout) => ("get", layout.word()),
        Primitive::Accumulate(layout) => ("accumulate", layout.word()),
        Primitive::PutSignal => ("put_signal", "contiguous"),
        Primitive::Store => ("word", "replace"),
        Primitive::Load => ("word", "none"),
        Primitive::Atomic(atomic) => {
            for (text, operand) in operands.iter_mut().rev().zip(atomic.operands.iter().rev()) {
                if let Operand::Constant(constant) = operand {
                    *text = constant.to_string();
                }
            }
            let operator = match atomic.operator {
                AtomicOperator::None => "none",
                AtomicOperator::Replace => "replace",
                AtomicOperator::CompareSwap => "compare_swap",
                AtomicOperator::Combine(operator) => operator.word(),
            };
            ("word", operator)
        }
        Primitive::Peek => ("peek", "none"),
        Primitive::Watch { blocks, goal, .. } => {
            flags.push((*blocks, "BLOCKS"));
            goal.map_or(("watch_one", "none"), |goal| ("watch", goal.word()))
        }
        Primitive::Broadcast => ("broadcast", "none"),
        Primitive::Fcollect => ("fcollect", "none"),
        Primitive::Collect => ("collect", "none"),
        Primitive::Alltoall => ("alltoall", "contiguous"),
        Primitive::Alltoalls => ("alltoall", "elements"),
        Primitive::Alltoallv => ("alltoallv", "none"),
        Primitive::Reduce(operator) => ("reduce", operator.word()),
        Primitive::ReduceScatter(operator) => ("reduce_scatter", operator.word()),
        Primitive::Scan { operator, inclusive: true } => ("inclusive_scan", operator.word()),
        Primitive::Scan { operator, inclusive: false } => ("exclusive_scan", operator.word()),
    };
    let flags: String =
        flags.iter().filter(|flag| flag.0).map(|flag| format!(" | {}", flag.1)).collect();
    format!("check_{check}, OPTION_{}, 0{flags}, {}", option.to_uppercase(), operands.join(", "))
}
