//! rocSHMEM's typed host functions, as inline wrappers. Every type gets every standard operation of
//! its classes, whether or not OpenSHMEM or rocSHMEM has it for that type.

use std::fmt::Write;

use symheap_spec::{Operation, Primitive};

use super::element::Element;
use super::kernels;
use super::routine::{Parameter, Routine, Scope};
use super::typed::on_active_set;

/// Routines under rocSHMEM's names and with its types, whose `body` is C++.
pub(super) fn wrappers<'a>(all: &[Routine<'a>]) -> Vec<Routine<'a>> {
    let mut wrappers = Vec::new();
    for routine in all.iter().filter(|routine| routine.scope != Scope::ActiveSet) {
        let Some(operation) = routine.operation.filter(|operation| !operation.standard.is_empty())
        else {
            continue;
        };
        let plain = wrapper(routine);
        match operation.primitive {
            // Its buffers must be the same on all PEs, so a broadcast writes the root's too.
            ref primitive if routine.scope == Scope::Stream => {
                let on_context = Routine {
                    body: format!("(void)ctx, {}", plain.body),
                    scope: Scope::Stream,
                    ..plain.on_context()
                };
                wrappers.extend(
                    primitive.is_collective().then_some(on_context).into_iter().chain([plain]),
                );
            }
            ref primitive if primitive.is_collective() => {
                wrappers.extend(collectives(plain, operation))
            }
            Primitive::Watch { vector: true, .. } => {
                wrappers.extend([with_one_value(&plain), plain])
            }
            _ => {
                // The library has the old names for the standard's types only.
                let is_newest =
                    !routine.is_standard && !routine.is_deferred && routine.scope == Scope::Plain;
                for old in operation.deprecated.iter().filter(|_| is_newest) {
                    let name = plain.name.replace(&operation.name, old);
                    wrappers.push(Routine { name, ..plain.clone() });
                }
                wrappers.push(plain);
            }
        }
    }
    wrappers
}

fn wrapper<'a>(routine: &Routine<'a>) -> Routine<'a> {
    let (_, rest) = routine.name.split_once('_').expect("a typed routine has a prefix");
    let body = format!("{}({})", routine.name, routine.arguments().join(", "));
    Routine { name: format!("rocshmem_{rest}"), body, ..routine.clone() }
}

/// A collective on a team, and the same with a context, which makes no difference to it.
fn collectives<'a>(mut plain: Routine<'a>, operation: &Operation) -> Vec<Routine<'a>> {
    if operation.primitive == Primitive::Broadcast {
        plain.body =
            plain.body.replace("dest,", "detail::unless_root(team, PE_root, dest, source),");
    }
    let mut forms = vec![plain.clone()];
    let on_set = || {
        let team = "shmemx_active_set(PE_start, logPE_stride, PE_size)";
        Routine {
            body: format!(
                "(void)pSync, (void){}",
                plain.body.replace("team,", &format!("{team},"))
            ),
            ..on_active_set(&plain)
        }
    };
    match (&operation.primitive, plain.element) {
        (Primitive::Broadcast, Element::Named(..)) => forms.push(on_set()),
        (Primitive::Reduce(_), _) => {
            let (name, on_set) = (plain.name.replace("_reduce", "_to_all"), on_set());
            forms.push(Routine {
                name: name.clone(),
                body: format!("(void)pWrk, {}", on_set.body),
                ..on_set
            });
            forms.push(Routine { name, ..plain });
        }
        _ => {}
    }
    let on_context = |form: &Routine<'a>| Routine {
        body: format!("(void)ctx, {}", form.body),
        ..form.on_context()
    };
    forms.iter().flat_map(|form| [on_context(form), form.clone()]).collect()
}

/// rocSHMEM 2 declares its `_vector` waits with one value for all words.
fn with_one_value<'a>(vector: &Routine<'a>) -> Routine<'a> {
    let mut routine = vector.clone();
    routine.parameters.pop();
    routine.parameters.extend(Parameter::list("TYPE cmp_value"));
    Routine {
        body: routine.body.replace("_vector(", "(").replace("cmp_values", "cmp_value"),
        ..routine
    }
}

pub(super) fn definitions(wrappers: &[Routine]) -> String {
    let mut text = String::new();
    for wrapper in wrappers {
        // A literal 0 suits a list of values too, and then the function that is no template wins.
        let has_list = wrapper.arguments().contains(&"cmp_values");
        let template = if has_list { "template <typename = void> " } else { "" };
        let (prototype, body) = (wrapper.prototype(&wrapper.name), &wrapper.body);
        _ = match kernels::body(wrapper) {
            Some(in_kernel) => writeln!(
                text,
                "{template}SYMHEAP_ANYWHERE {prototype} {{ return SYMHEAP_EITHER(({body}), ({in_kernel})); }}"
            ),
            None => {
                writeln!(text, "__extension__ {template}inline {prototype} {{ return {body}; }}")
            }
        };
    }
    text += "#ifdef SYMHEAP_DEVICE\n";
    for form in wrappers.iter().flat_map(kernels::group_forms) {
        _ = writeln!(
            text,
            "SYMHEAP_DEVICE {} {{ return {}; }}",
            form.prototype(&form.name),
            form.body
        );
    }
    text + "#endif\n"
}
