//! The generated parts of the headers. The hand-written ones include them.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;

use symheap_spec::{Operation, Spec};

use super::element::Element;
use super::rocshmem;
use super::routine::{Routine, Scope};

/// Each file's name and text.
pub(crate) fn generate(spec: &Spec) -> Vec<(&'static str, String)> {
    let all = super::routines(spec);
    let those = |is_standard| all.iter().filter(move |routine| routine.is_standard == is_standard);
    let twin = |routine: &Routine| declare(routine, &format!("p{}", routine.name));
    let wrappers = rocshmem::wrappers(&all);
    let files = [
        ("standard.h", types(spec, true) + &declarations(those(true))),
        ("standard_generics.h", generics("shmem", &all) + &on_volatile(those(true))),
        ("extensions.h", types(spec, false) + &declarations(those(false))),
        ("extension_generics.h", generics("shmemx", &all)),
        ("profiling.h", those(true).map(twin).collect()),
        ("rocshmem.hpp", rocshmem::definitions(&wrappers)),
    ];
    let notice =
        "/* Generated from symheap's spec. Include it through the public headers only. */\n";
    files.into_iter().map(|(name, text)| (name, format!("{notice}{text}"))).collect()
}

/// Defines the types that C lacks, and checks that all have the spec's size and alignment.
fn types(spec: &Spec, standard: bool) -> String {
    let mut text = String::new();
    for (ty, name) in spec.names().filter(|(_, name)| name.standard.is_empty() != standard) {
        let element = Element::Named(ty, name);
        if let Some(definition) = element.c_definition() {
            _ = writeln!(text, "__extension__ {definition}");
        }
        _ = writeln!(
            text,
            "SYMHEAP_LAYOUT({}, {}, {}, {});",
            name.name,
            element.c(),
            ty.size,
            ty.align
        );
    }
    text
}

fn declare(routine: &Routine, name: &str) -> String {
    let ends =
        if routine.name == "shmem_global_exit" { " __attribute__((__noreturn__))" } else { "" };
    format!("SYMHEAP_API {}{ends};\n", routine.prototype(name))
}

fn declarations<'a>(routines: impl Iterator<Item = &'a Routine<'a>>) -> String {
    let (mut text, mut last) = (String::new(), None);
    for routine in routines {
        let operation =
            routine.operation.filter(|&operation| last.replace(operation) != Some(operation));
        if let Some(Operation { name, doc, .. }) = operation {
            let doc = doc.replace("*/", "* /").replace("/*", "/ *").replace("??", "? ?");
            _ = writeln!(text, "\n/* {name}: {doc} */");
        }
        text += &declare(routine, &routine.name);
    }
    text
}

/// For each type-generic form with `prefix`, a routine for each type that C can tell apart. The
/// forms of `shmemx` take the standard's types too.
pub(super) fn selections<'a>(
    prefix: &str,
    all: &'a [Routine<'a>],
) -> BTreeMap<String, Vec<&'a Routine<'a>>> {
    let (mut forms, mut seen) = (BTreeMap::<_, Vec<_>>::new(), HashSet::new());
    for routine in all.iter().filter(|routine| routine.is_standard || prefix == "shmemx") {
        let Some(stem) = &routine.generic else { continue };
        if seen.insert((stem, routine.scope == Scope::Context, routine.element.c_identity())) {
            forms.entry(format!("{prefix}_{stem}")).or_default().push(routine);
        }
    }
    forms.retain(|_, routines| {
        prefix == "shmem" || routines.iter().any(|routine| !routine.is_standard)
    });
    forms
}

/// Overloads for C++, and macros for C11.
fn generics(prefix: &str, all: &[Routine]) -> String {
    let (mut overloads, mut macros) = (String::new(), String::new());
    for (name, routines) in selections(prefix, all) {
        // A plain function may have the name already, for one type.
        let taken = all.iter().find(|plain| plain.name == name).map(|plain| plain.prototype(&name));
        for routine in &routines {
            let (prototype, arguments) = (routine.prototype(&name), routine.arguments().join(", "));
            if taken.as_ref() != Some(&prototype) {
                _ = writeln!(
                    overloads,
                    "__extension__ inline {prototype} {{ return {}({arguments}); }}",
                    routine.name
                );
            }
        }
        macros += &generic_macro(&name, &routines);
    }
    format!(
        "#if defined(__cplusplus)\n{overloads}#elif defined(SYMHEAP_HAS_GENERICS)\n{macros}#endif\n"
    )
}

/// Until OpenSHMEM 1.4, waits and locks took a `volatile` word. C only warns of one, but C++ needs
/// these overloads.
fn on_volatile<'a>(routines: impl Iterator<Item = &'a Routine<'a>>) -> String {
    let mut text = String::new();
    for routine in routines {
        let (mut overload, arguments) = (routine.clone(), routine.arguments());
        let ([word @ ("ivar" | "lock"), others @ ..], name) = (&arguments[..], &routine.name)
        else {
            continue;
        };
        let plain = routine.parameters[0].ty.replace("TYPE", &routine.element.c());
        overload.parameters[0].ty.insert_str(0, "volatile ");
        let others = others.iter().map(|other| [", ", other].concat()).collect::<String>();
        _ = writeln!(
            text,
            "__extension__ inline {} {{ return {name}(const_cast<{plain}>({word}){others}); }}",
            overload.prototype(name)
        );
    }
    format!("#ifdef __cplusplus\n{text}#endif\n")
}

/// The count of its arguments says whether it has a context, and the first buffer gives the type.
fn generic_macro(name: &str, routines: &[&Routine]) -> String {
    let form = |scope: Scope, macro_name: &str| {
        let routines: Vec<_> = routines.iter().filter(|routine| routine.scope == scope).collect();
        let first = routines.first()?;
        let buffer = first.parameters.iter().find(|parameter| parameter.ty.contains("TYPE *"))?;
        let choice =
            |routine: &&&Routine| format!(", \\\n    {}: {}", routine.element.c(), routine.name);
        let (choices, arguments) =
            (String::from_iter(routines.iter().map(choice)), first.arguments().join(", "));
        Some(format!(
            "#define {macro_name}({arguments}) __extension__ _Generic(*({}){choices})({arguments})\n",
            buffer.name
        ))
    };
    let (plain, on_context) = (format!("SYMHEAP_{name}"), format!("SYMHEAP_CTX_{name}"));
    match (form(Scope::Plain, &plain), form(Scope::Context, &on_context)) {
        (Some(without), Some(with)) => {
            let count = routines[0].parameters.len();
            let padding = "0, ".repeat(9_usize.saturating_sub(count));
            format!(
                "{without}{with}#define {name}(...) SYMHEAP_ELEVENTH({padding}__VA_ARGS__, {on_context}, {plain}, 0)(__VA_ARGS__)\n"
            )
        }
        _ => form(Scope::Plain, name).unwrap_or_default(),
    }
}
