//! The `_on_stream` routines: each takes the plain routine's parameters, and then a GPU stream.

use symheap_spec::{Form, Layout, Operation, Primitive, Spec};

use super::element::Element;
use super::routine::{Parameter, Routine, Scope};
use super::typed::shape;

pub(super) fn routines(spec: &Spec) -> Vec<Routine<'_>> {
    let mut all = Vec::new();
    for operation in
        spec.operations.iter().filter(|operation| operation.forms.contains(&Form::Stream))
    {
        let (shape, stem) = (on_stream(operation), &operation.name);
        let names = spec.names().filter(|(_, name)| name.classes.contains(&operation.class));
        for (ty, name) in names.filter(|(ty, _)| operation.suits_card(ty)) {
            let infix = if operation.untyped { String::new() } else { format!("{}_", name.name) };
            let name_in_c = format!("shmemx_{infix}{stem}_on_stream");
            all.push(Routine {
                name: name_in_c,
                element: Element::Named(ty, name),
                ..shape.clone()
            });
        }
        if operation.primitive.only_moves() && !is_strided(operation) && !shape.passes_by_value() {
            let (verb, rest) = stem.split_at(stem.find('_').unwrap_or(stem.len()));
            all.push(Routine { name: format!("shmemx_{verb}mem{rest}_on_stream"), ..shape });
        }
    }
    all
}

fn is_strided(operation: &Operation) -> bool {
    matches!(operation.primitive, Primitive::Put(layout) | Primitive::Get(layout) if layout != Layout::Contiguous)
}

/// What fetches stores its result, as the non-blocking form does.
fn on_stream(operation: &Operation) -> Routine<'_> {
    let fetches = matches!(&operation.primitive, Primitive::Atomic(atomic) if atomic.fetch);
    let mut routine = shape(operation, if fetches { Form::Nonblocking } else { Form::Blocking });
    routine.parameters.extend(Parameter::list("void *stream"));
    let (_, call) = routine.body.split_once("::").expect("a body calls into a module");
    // Strided transfers go the host's way, which ends on the call's stream. The others have
    // namesakes in the module `stream`.
    let body = if is_strided(operation) {
        routine.body.clone()
    } else {
        format!("stream::{}", call.replace("CTX, ", ""))
    };
    Routine {
        body: body.replace("CALL", "&CALL.on(stream)"),
        returns: if operation.primitive.is_collective() { "int " } else { "void " }.into(),
        scope: Scope::Stream,
        is_standard: false,
        ..routine
    }
}
