//! The routines that come from the spec: each primitive's signature, in each form, for each type.

use symheap_spec::{
    Atomic, AtomicOperator, Form, Goal, Layout, Name, Operand, Operation, Primitive, Spec,
};

use super::element::Element;
use super::routine::{Parameter, Routine, Scope};

const BUFFERS: &str = "TYPE *dest, const TYPE *source";

pub(super) fn routines(spec: &Spec) -> Vec<Routine<'_>> {
    let mut all = Vec::new();
    for operation in &spec.operations {
        let names = || spec.names().filter(|(_, name)| name.classes.contains(&operation.class));
        for form in [Form::Blocking, Form::Nonblocking] {
            let Some(shape) = operation.forms.contains(&form).then(|| shape(operation, form))
            else {
                continue;
            };
            for (ty, name) in names() {
                let typed = Routine { element: Element::Named(ty, name), ..shape.clone() };
                all.extend(named(&typed, operation, name, form));
            }
            if operation.standard.contains(&form) && !shape.passes_by_value() {
                all.extend(raw(&shape, operation));
            }
        }
    }
    all
}

/// What `operation` is called for the type `name`, now and in earlier standards.
fn named<'a>(
    shape: &Routine<'a>,
    operation: &Operation,
    name: &Name,
    form: Form,
) -> Vec<Routine<'a>> {
    let is_standard = operation.is_standard(name, form);
    let infix = if operation.untyped { String::new() } else { format!("{}_", name.name) };
    let has_choice = !operation.untyped || operation.forms.contains(&Form::Context);
    let call = |routine: &Routine<'a>, stem: &str, is_standard| Routine {
        name: format!("{}_{infix}{stem}", if is_standard { "shmem" } else { "shmemx" }),
        generic: (routine.scope != Scope::ActiveSet && has_choice).then(|| stem.into()),
        is_standard,
        ..routine.clone()
    };
    let mut routines = with_context(call(shape, &shape.name, is_standard), operation);
    if is_standard && form == Form::Blocking {
        routines.extend(operation.deprecated.iter().map(|old| call(shape, old, true)));
        if !operation.untyped && operation.primitive == WAIT_FOR_ONE {
            routines.push(Routine { generic: None, ..call(&wait_for_change(shape), "wait", true) });
        }
    }
    // Implementations have always offered these for more types than the standard's table.
    if let Some(operator) = operation.name.strip_suffix("_reduce") {
        let is_standard = !operation.standard.is_empty() && !name.standard.is_empty();
        routines.push(call(&on_active_set(shape), &format!("{operator}_to_all"), is_standard));
    }
    routines
}

/// The `mem` and sized variants of an operation that only moves data, such as `shmem_put64_nbi`.
fn raw<'a>(shape: &Routine<'a>, operation: &Operation) -> Vec<Routine<'a>> {
    let (verb, rest) = shape.name.split_at(shape.name.find('_').unwrap_or(shape.name.len()));
    let variant = |shape: &Routine<'a>, size: usize, suffix: &str| {
        let name = format!("shmem_{verb}{suffix}{rest}");
        with_context(Routine { name, element: Element::Raw(size), ..shape.clone() }, operation)
    };
    let (sized, sizes, has_mem): (_, &[usize], _) = match operation.primitive {
        ref primitive if !primitive.only_moves() => return Vec::new(),
        ref primitive if primitive.is_collective() => (on_active_set(shape), &[4, 8], true),
        Primitive::Put(layout) | Primitive::Get(layout) => {
            (shape.clone(), &Element::RAW_SIZES, layout == Layout::Contiguous)
        }
        _ => (shape.clone(), &Element::RAW_SIZES, true),
    };
    let sized = sizes.iter().flat_map(|&size| variant(&sized, size, &(size * 8).to_string()));
    sized.chain(has_mem.then(|| variant(shape, 1, "mem")).into_iter().flatten()).collect()
}

fn with_context<'a>(routine: Routine<'a>, operation: &Operation) -> Vec<Routine<'a>> {
    let on_context = operation.forms.contains(&Form::Context).then(|| routine.on_context());
    std::iter::once(routine).chain(on_context).collect()
}

/// A team's collective as the older standards have it.
pub(super) fn on_active_set<'a>(routine: &Routine<'a>) -> Routine<'a> {
    let mut parameters = routine.parameters[1..].to_vec();
    parameters.extend(Parameter::list("int PE_start, int logPE_stride, int PE_size"));
    let mut body =
        routine.body.replace("(team,", "(active_set::team(PE_start, logPE_stride, PE_size, CALL),");
    if let Some(count) = parameters.iter_mut().find(|parameter| parameter.name == "nreduce") {
        count.ty = "int ".into();
        body = body.replace("nreduce", "nreduce as usize");
        parameters.extend(Parameter::list("TYPE *pWrk"));
    }
    parameters.extend(Parameter::list("long *pSync"));
    // The root's own `dest` stays as it is.
    let body = body.replace("PE_root, true", "PE_root, false");
    Routine {
        returns: "void ".into(),
        parameters,
        body,
        scope: Scope::ActiveSet,
        ..routine.clone()
    }
}

const WAIT_FOR_ONE: Primitive = Primitive::Watch { blocks: true, goal: None, vector: false };

fn wait_for_change<'a>(wait_until: &Routine<'a>) -> Routine<'a> {
    let mut routine = wait_until.clone();
    routine.parameters.retain(|parameter| parameter.name != "cmp");
    Routine { body: routine.body.replace(" cmp,", " wait::UNEQUAL,"), ..routine }
}

/// `operation` in `form`, under its bare name and for no type in particular.
pub(super) fn shape(operation: &Operation, form: Form) -> Routine<'_> {
    let is_deferred = form == Form::Nonblocking;
    let (returns, parameters, body) = match operation.primitive {
        Primitive::Put(layout) => transfer(layout, "", "Action::Put"),
        Primitive::Get(layout) => transfer(layout, "", "Action::Get"),
        Primitive::Accumulate(layout) => transfer(layout, "TYPE scale, ", "rma::scaled(scale)"),
        Primitive::Store => (
            "void",
            "TYPE *dest, TYPE value, int pe".into(),
            "rma::store(dest, value, pe, CTX, CALL)".into(),
        ),
        Primitive::Load => {
            ("TYPE", "const TYPE *source, int pe".into(), "rma::load(source, pe, CTX, CALL)".into())
        }
        Primitive::PutSignal => (
            "void",
            format!(
                "{BUFFERS}, size_t nelems, uint64_t *sig_addr, uint64_t signal, int sig_op, int pe"
            ),
            "rma::put_signal(dest, source, nelems, sig_addr, signal, sig_op, pe, CTX, CALL)".into(),
        ),
        Primitive::Atomic(ref operation) => atomic(operation, is_deferred),
        Primitive::Peek => ("TYPE", "const TYPE *ivar".into(), "atomic::peek(ivar, CALL)".into()),
        Primitive::Watch { blocks, goal: None, .. } => (
            // Only the wait for a signal gives what it saw.
            if !blocks {
                "int"
            } else if operation.untyped {
                "TYPE"
            } else {
                "void"
            },
            "TYPE *ivar, int cmp, TYPE cmp_value".into(),
            format!("wait::{}(ivar, cmp, cmp_value, CALL)", if blocks { "until" } else { "test" }),
        ),
        Primitive::Watch { blocks, goal: Some(goal), vector } => watch(blocks, goal, vector),
        ref primitive => collective(primitive),
    };
    let suffix = if is_deferred { "_nbi" } else { "" };
    let prototype = format!("{returns} {}{suffix}({parameters})", operation.name);
    Routine { is_deferred, operation: Some(operation), ..Routine::new(&prototype, body) }
}

/// What it returns, its parameters and its body.
type Signature = (&'static str, String, String);

fn transfer(layout: Layout, scale: &str, action: &str) -> Signature {
    let (parameters, function, arguments) = match layout {
        Layout::Contiguous => ("size_t nelems", "contiguous", "nelems"),
        Layout::Elements => {
            ("ptrdiff_t dst, ptrdiff_t sst, size_t nelems", "blocks", "dst, sst, 1, nelems")
        }
        Layout::Blocks => (
            "ptrdiff_t dst, ptrdiff_t sst, size_t bsize, size_t nblocks",
            "blocks",
            "dst, sst, bsize, nblocks",
        ),
        Layout::Strided => (
            "const ptrdiff_t *dsts, const ptrdiff_t *ssts, const size_t *shape, size_t ndims",
            "strided",
            "dsts, ssts, shape, ndims",
        ),
        Layout::Indexed => ("const size_t *indices, size_t nelems", "indexed", "indices, nelems"),
    };
    let body = match (layout, action.strip_prefix("Action::")) {
        (Layout::Contiguous, Some(copy)) => {
            format!("rma::{}(dest, source, nelems, pe, CTX, CALL)", copy.to_lowercase())
        }
        _ => format!("rma::{function}(dest, source, {arguments}, pe, {action}, CTX, CALL)"),
    };
    ("void", format!("{BUFFERS}, {parameters}, {scale}int pe"), body)
}

fn atomic(atomic: &Atomic, is_deferred: bool) -> Signature {
    let (op, word) = match atomic.operator {
        AtomicOperator::None => ("Fetch".into(), "source"),
        AtomicOperator::Replace => (if atomic.fetch { "Swap" } else { "Set" }.into(), "dest"),
        AtomicOperator::CompareSwap => ("CompareSwap".into(), "dest"),
        AtomicOperator::Combine(operator) => (format!("{operator:?}"), "dest"),
    };
    let mut parameters = format!("{}TYPE *{word}, ", if word == "source" { "const " } else { "" });
    let mut operands = vec!["TYPE::whole(0)".to_string(); 2 - atomic.operands.len()];
    for operand in &atomic.operands {
        let name = ["cond", "value"][operands.len()];
        operands.push(match operand {
            Operand::Constant(constant) => format!("TYPE::whole({constant})"),
            Operand::Parameter(_) => {
                parameters += &format!("TYPE {name}, ");
                name.into()
            }
        });
    }
    let (returns, function, to) = match (atomic.fetch, is_deferred) {
        (true, true) => ("void", "fetch_into", "fetch, "),
        (true, false) => ("TYPE", "fetch", ""),
        (false, _) => ("void", "update", ""),
    };
    let (fetch, operands) = (if to.is_empty() { "" } else { "TYPE *fetch, " }, operands.join(", "));
    let body =
        format!("atomic::{function}::<TYPE, op::{op}>({to}{word}, {operands}, pe, CTX, CALL)");
    (returns, format!("{fetch}{parameters}int pe"), body)
}

fn watch(blocks: bool, goal: Goal, vector: bool) -> Signature {
    let (values, against) = match vector {
        true => (
            "const TYPE *cmp_values",
            "against_each::<TYPE>(ivars, nelems, status, cmp, cmp_values)",
        ),
        false => ("TYPE cmp_value", "against(ivars, nelems, status, cmp, cmp_value)"),
    };
    let (returns, indices, pass_indices) = match goal {
        Goal::All => (if blocks { "void" } else { "int" }, "", ""),
        Goal::Any => ("size_t", "", ""),
        Goal::Some => ("size_t", "size_t *indices, ", "indices, "),
    };
    (
        returns,
        format!("TYPE *ivars, size_t nelems, {indices}const int *status, int cmp, {values}"),
        format!("wait::{}(wait::Words::{against}, {pass_indices}{blocks}, CALL)", goal.word()),
    )
}

fn collective(primitive: &Primitive) -> Signature {
    let count = "size_t nelems";
    let (parameters, function, arguments) = match primitive {
        Primitive::Broadcast => {
            ("size_t nelems, int PE_root", "broadcast", "nelems, PE_root, true".into())
        }
        Primitive::Fcollect => (count, "fcollect", "nelems".into()),
        Primitive::Collect => (count, "collect", "nelems".into()),
        Primitive::Alltoall => (count, "alltoall", "[1, 1], nelems".into()),
        Primitive::Alltoalls => {
            ("ptrdiff_t dst, ptrdiff_t sst, size_t nelems", "alltoall", "[dst, sst], nelems".into())
        }
        Primitive::Alltoallv => {
            ("const size_t *counts, size_t *received", "alltoallv", "counts, received".into())
        }
        Primitive::Reduce(operator) => {
            ("size_t nreduce", "reduce", format!("nreduce, Operator::{operator:?}"))
        }
        Primitive::ReduceScatter(operator) => {
            (count, "reduce_scatter", format!("nelems, Operator::{operator:?}"))
        }
        Primitive::Scan { operator, inclusive } => {
            (count, "scan", format!("nelems, Operator::{operator:?}, {inclusive}"))
        }
        _ => unreachable!("{primitive:?} is no collective"),
    };
    (
        "int",
        format!("shmem_team_t team, {BUFFERS}, {parameters}"),
        format!("collective::{function}(team, dest, source, {arguments}, CALL)"),
    )
}
