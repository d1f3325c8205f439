//! The routines as Rust functions with C's names and calling convention.

use std::collections::{BTreeMap, BTreeSet};

use symheap_spec::Spec;

use super::element::Element;
use super::routine::{Parameter, Routine, Scope};

/// Rust source text, which is many times quicker to make than tokens.
pub(crate) fn generate(spec: &Spec) -> String {
    let named = spec.names().map(|(ty, name)| Element::Named(ty, name));
    let elements: Vec<_> = named.chain(Element::RAW_SIZES.map(Element::Raw)).collect();
    let mut code = format!("pub(super) const SPEC: u64 = {};", spec.digest());
    code.extend(BTreeSet::from_iter(
        elements.iter().filter_map(|element| element.rust_definition()),
    ));
    code.extend(elements.iter().map(|element| element.constant_definition()));

    // A module for each type lets the compiler work on several at once.
    let mut modules = BTreeMap::<_, String>::new();
    for routine in super::routines(spec) {
        // What Rust cannot pass by value is exported by the library's C file.
        if routine.element.rust().is_some() || !routine.passes_by_value() {
            let module = modules.entry(routine.element.rust().unwrap_or_default()).or_default();
            module.push_str(&export(&routine));
        }
    }
    code.extend(
        modules
            .iter()
            .map(|(name, functions)| format!("mod of_{name} {{ use super::*; {functions} }}")),
    );
    code
}

/// A twin does not call the routine, nor the routine its twin: a profiler may replace either.
fn export(routine: &Routine) -> String {
    let element = routine.element.rust().unwrap_or_default();
    let declare =
        |Parameter { ty, name }: &Parameter| format!("{name}: {}, ", rust_type(ty, &element));
    let parameters: String = routine.parameters.iter().map(declare).collect();
    let call = format!(
        "&Call {{ name: {:?}, ty: &{}, completion: Completion::{}, stream: None }}",
        routine.name,
        routine.element.constant(),
        if routine.is_deferred { "Deferred" } else { "Blocking" },
    );
    let context = if routine.scope == Scope::Context { "ctx" } else { "ContextHandle::DEFAULT" };
    let body = routine.body.replace("TYPE", &element).replace("CTX", context);
    let body = body.replace("CALL", &format!("const {{ {call} }}"));
    let rest = match routine.returns.as_str() {
        "void " => format!("({parameters}) {{ {body}; }}"),
        returns => format!("({parameters}) -> {} {{ {body} }}", rust_type(returns, &element)),
    };
    routine
        .symbols()
        .map(|name| format!("#[unsafe(no_mangle)] unsafe extern \"C\" fn {name}{rest}"))
        .collect()
}

fn rust_type(c: &str, element: &str) -> String {
    let is_pointer = c.ends_with('*');
    let rust = match c.trim_start_matches("const ").trim_end_matches([' ', '*']) {
        "int" => "c_int",
        "size_t" => "usize",
        "ptrdiff_t" => "isize",
        "shmem_ctx_t" => "ContextHandle",
        "shmem_team_t" => "TeamHandle",
        "shmem_team_config_t" => "Config",
        _ if is_pointer => "u8",
        "long" => "c_long",
        "uint64_t" => "u64",
        "TYPE" => element,
        other => unreachable!("no routine takes a {other}"),
    };
    if is_pointer { format!("*mut {rust}") } else { rust.into() }
}
