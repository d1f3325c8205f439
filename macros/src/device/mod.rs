//! The typed half of the device library, `symheap/device.hpp`: what the spec says of each element
//! type, and for each operation a template that is one call to the hand-written half.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use symheap_spec::{
    Atomic, AtomicOperator, Form, Goal, Kind, Layout, Name, Operand, Operation, Primitive, Spec,
    Type,
};

const TEMPLATE: &str = include_str!("device.hpp.in");

/// Who makes a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Callers {
    /// One thread.
    Thread,
    /// A thread, a wave or a workgroup: by default a thread.
    Group,
    /// Such a group on each member of the team: by default a workgroup.
    Collective,
}

/// A function of the device library, for elements `T`.
pub(crate) struct Function {
    pub(crate) name: String,
    pub(crate) callers: Callers,
    pub(crate) returns: &'static str,
    /// Each one's type and name. The team is not among them.
    pub(crate) parameters: Vec<(&'static str, String)>,
    pub(crate) takes_team: bool,
    body: String,
}

/// The device library's functions for `operation`: none, the plain one, or its `_nbi` twin too.
pub(crate) fn functions(operation: &Operation) -> Vec<Function> {
    let Some(plain) = function(operation).filter(|_| operation.forms.contains(&Form::Device))
    else {
        return Vec::new();
    };
    let twin = operation.forms.contains(&Form::Nonblocking).then(|| {
        let (name, mut parameters) = (format!("{}_nbi", plain.name), plain.parameters.clone());
        let mut body = plain.body.clone();
        if plain.returns != "void" {
            parameters.insert(0, ("T *", "fetched".into()));
            body = format!("*fetched = {body}");
        }
        Function { name, returns: "void", parameters, body, ..plain }
    });
    [Some(plain), twin].into_iter().flatten().collect()
}

fn function(operation: &Operation) -> Option<Function> {
    const BUFFERS: [(&str, &str); 3] =
        [("T *", "dest"), ("const T *", "source"), ("size_t", "count")];
    const PE: (&str, &str) = ("int", "pe");
    let make = |callers, returns, parameters: &[(&'static str, &str)], body: &str| Function {
        name: operation.name.clone(),
        callers,
        returns,
        parameters: parameters.iter().map(|&(ty, name)| (ty, name.into())).collect(),
        takes_team: body.contains("(team"),
        body: format!("engine::{body}"),
    };
    let transfer =
        |callers, more: &[_], body: &str| make(callers, "void", &[&BUFFERS, more].concat(), body);
    let fold = |operator, extent| {
        let body = format!(
            "reduce<Group, engine::Operator::{operator:?}, engine::Extent::{extent}>(team, dest, source, count)"
        );
        transfer(Callers::Collective, &[], &body)
    };
    Some(match operation.primitive {
        Primitive::Put(Layout::Contiguous) => {
            transfer(Callers::Group, &[PE], "put<Group>(team, dest, source, count, pe)")
        }
        Primitive::Get(Layout::Contiguous) => {
            transfer(Callers::Group, &[PE], "get<Group>(team, dest, source, count, pe)")
        }
        Primitive::PutSignal => transfer(
            Callers::Group,
            &[("uint64_t *", "flag"), ("uint64_t", "signal"), ("Signal", "op"), PE],
            "put_signal<Group>(team, dest, source, count, flag, signal, op, pe)",
        ),
        Primitive::Store => make(
            Callers::Thread,
            "void",
            &[BUFFERS[0], ("T", "value"), PE],
            "store(team, dest, value, pe)",
        ),
        Primitive::Load => make(Callers::Thread, "T", &[BUFFERS[1], PE], "load(team, source, pe)"),
        Primitive::Peek => make(Callers::Group, "T", &[("const T *", "word")], "peek<Group>(word)"),
        Primitive::Atomic(ref atomic) => {
            let (parameters, body) = atomic_call(atomic);
            make(Callers::Thread, if atomic.fetch { "T" } else { "void" }, &parameters, &body)
        }
        Primitive::Watch { blocks, goal, vector } => {
            let (returns, parameters, body) = watch_call(blocks, goal, vector);
            make(Callers::Thread, returns, &parameters, &body)
        }
        Primitive::Broadcast => transfer(
            Callers::Collective,
            &[("int", "root")],
            "broadcast<Group>(team, dest, source, count, root, true)",
        ),
        Primitive::Fcollect => {
            transfer(Callers::Collective, &[], "fcollect<Group>(team, dest, source, count)")
        }
        Primitive::Alltoall => {
            transfer(Callers::Collective, &[], "alltoall<Group>(team, dest, source, count)")
        }
        Primitive::Reduce(operator) => fold(operator, "All"),
        Primitive::Scan { operator, inclusive } => {
            fold(operator, if inclusive { "Inclusive" } else { "Exclusive" })
        }
        _ => return None,
    })
}

fn atomic_call(atomic: &Atomic) -> (Vec<(&'static str, &str)>, String) {
    let target = if atomic.operator == AtomicOperator::None { "const T *" } else { "T *" };
    let (mut parameters, mut operands) = (vec![(target, "target")], String::new());
    for operand in &atomic.operands {
        _ = match operand {
            Operand::Parameter(name) => {
                parameters.push(("T", name));
                write!(operands, "{name}, ")
            }
            Operand::Constant(n) => write!(operands, "engine::whole<T>({n}), "),
        };
    }
    parameters.push(("int", "pe"));
    let callee = match (atomic.operator, atomic.fetch) {
        (AtomicOperator::None, _) => "load".into(),
        (AtomicOperator::Replace, false) => "store".into(),
        (AtomicOperator::Replace, true) => "swap".into(),
        (AtomicOperator::CompareSwap, _) => "compare_swap".into(),
        (AtomicOperator::Combine(operator), false) => {
            format!("combine<engine::Operator::{operator:?}>")
        }
        (AtomicOperator::Combine(operator), true) => {
            format!("fetch_combine<engine::Operator::{operator:?}>")
        }
    };
    (parameters, format!("{callee}(team, target, {operands}pe)"))
}

fn watch_call(
    blocks: bool,
    goal: Option<Goal>,
    vector: bool,
) -> (&'static str, Vec<(&'static str, &'static str)>, String) {
    let Some(goal) = goal else {
        let parameters = vec![("const T *", "word"), ("Cmp", "cmp"), ("T", "value")];
        let (returns, callee) = if blocks { ("T", "wait") } else { ("bool", "test") };
        return (returns, parameters, format!("{callee}(word, cmp, value)"));
    };
    let (set, value) = if vector {
        ("wait_vector", ("const T *", "values"))
    } else {
        ("wait_set", ("T", "value"))
    };
    let mut parameters = vec![
        ("const T *", "words"),
        ("size_t", "count"),
        ("const int *", "status"),
        ("Cmp", "cmp"),
        value,
    ];
    let (returns, argument) = match goal {
        Goal::All => (if blocks { "void" } else { "bool" }, ""),
        Goal::Any => ("size_t", ""),
        Goal::Some => {
            parameters.insert(2, ("size_t *", "indices"));
            ("size_t", "indices")
        }
    };
    let (value, goal) = (value.1, goal.word());
    (
        returns,
        parameters,
        format!("{set}(words, count, status, cmp, {value}).template {goal}<{blocks}>({argument})"),
    )
}

/// The C type of `name` if kernels can use it as it is.
pub(crate) fn native<'a>(ty: &Type, name: &'a Name) -> Option<&'a str> {
    name.c.as_deref().filter(|_| !matches!(ty.kind, Kind::Complex | Kind::LongDouble))
}

/// Each distinct C++ type with its entry, and the classes of every entry that it stands for.
fn elements(spec: &Spec) -> BTreeMap<String, (&Type, BTreeSet<&str>)> {
    let mut elements = BTreeMap::new();
    for (ty, name) in spec.names().filter(|(ty, _)| ty.kind != Kind::LongDouble) {
        let cpp = match native(ty, name) {
            Some(c) => name.typedef_of.as_deref().unwrap_or(c).into(),
            None => format!("symheap::{}_t", name.name),
        };
        let (_, classes) = elements.entry(cpp).or_insert((ty, BTreeSet::new()));
        classes.extend(ty.names.iter().flat_map(|name| &name.classes).map(String::as_str));
    }
    elements
}

/// The text of `symheap/device.hpp`.
pub(crate) fn header(spec: &Spec) -> syn::Result<String> {
    let [mut types, mut classes, mut entries, mut operations] = [const { String::new() }; 4];
    for (ty, name) in
        spec.names().filter(|(ty, name)| ty.kind != Kind::LongDouble && native(ty, name).is_none())
    {
        let fields = match (ty.kind, ty.size) {
            (Kind::Complex, size) => format!("engine::Width<{}>::Float re, im;", size / 2),
            (_, size @ (1 | 2 | 4 | 8)) if ty.align == size => {
                format!("engine::Word<{size}> bits;")
            }
            (_, 16) if ty.align >= 8 => "engine::u64 low, high;".into(),
            (_, size) => format!("engine::u8 bytes[{size}];"),
        };
        _ = writeln!(types, "struct alignas({}) {}_t {{ {fields} }};", ty.align, name.name);
    }
    for class in &spec.classes {
        _ = writeln!(classes, "  static constexpr bool in_{} = false;", class.name);
    }
    let elements = elements(spec);
    for (cpp, (ty, classes)) in &elements {
        let flags: String = classes
            .iter()
            .map(|class| format!("  static constexpr bool in_{class} = true;\n"))
            .collect();
        let number = format!("engine::Number<Kind::{:?}, {}>", ty.kind, ty.size);
        _ = writeln!(
            entries,
            "template <> struct Element<{cpp}> : NoClasses {{\n  using Number = {number};\n{flags}}};"
        );
    }
    for operation in &spec.operations {
        let members = elements.iter().filter(|(_, (ty, classes))| {
            classes.contains(&*operation.class) && operation.suits_card(ty)
        });
        let members: Vec<_> = members.map(|(cpp, _)| cpp.as_str()).collect();
        let functions = functions(operation);
        if functions.is_empty() && operation.forms.contains(&Form::Device) {
            let message = format!(
                "a kernel cannot do what `{}` does; remove its form `device` from the spec",
                operation.name
            );
            return Err(syn::Error::new(proc_macro2::Span::call_site(), message));
        }
        for function in functions {
            operations += &definition(spec, operation, &function, &members);
        }
    }
    let parts = [
        ("@TYPES@", types),
        ("@CLASSES@", classes),
        ("@ELEMENTS@", entries),
        ("@OPERATIONS@", operations),
    ];
    Ok(parts.iter().fold(TEMPLATE.into(), |text: String, (slot, part)| {
        text.replacen(slot, part.trim_end(), 1)
    }))
}

fn definition(spec: &Spec, operation: &Operation, function: &Function, members: &[&str]) -> String {
    let Function { name, callers, returns, parameters, takes_team, body } = function;
    let group = match callers {
        Callers::Thread => "",
        Callers::Group => "class Group = Thread, ",
        Callers::Collective => "class Group = Workgroup, ",
    };
    let declare = |(ty, name): &(&str, String)| match *ty {
        "T" => format!("engine::Value<T> {name}"),
        ty if ty.ends_with('*') => format!("{ty}{name}"),
        ty => format!("{ty} {name}"),
    };
    let parameters: Vec<_> =
        parameters.iter().map(declare).chain(takes_team.then(|| "Team team = {}".into())).collect();
    let mut check = String::new();
    if !spec.class(&operation.class).any_pod {
        let narrow = if operation.primitive.is_collective() { "" } else { " && sizeof(T) <= 8" };
        let (class, members) = (&operation.class, members.join(", "));
        check = format!(
            "  static_assert(engine::Element<T>::in_{class}{narrow}, \"{name} takes {members}\");\n"
        );
    }
    let body = if *returns == "void" { body.clone() } else { format!("return {body}") };
    // The full stop keeps a final backslash in the spec's text from joining the next line to it.
    let doc = operation.doc.trim_end_matches('.');
    format!(
        "// {doc}.\ntemplate <{group}class T>\nSYMHEAP_DEVICE {returns} {name}({}) {{\n{check}  {body};\n}}\n\n",
        parameters.join(", ")
    )
}
