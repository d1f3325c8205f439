//! What rocSHMEM's typed functions do in a kernel: one call to the device library.

use symheap_spec::{Form, Primitive};

use super::element::Element;
use super::routine::{Parameter, Routine, Scope};
use crate::device::{self, Callers};

/// Each group that is not a thread, and its mark in a name.
const GROUPS: [(&str, &str); 2] = [("Wave", "wave"), ("Workgroup", "wg")];

/// The body of `wrapper` for a thread of a kernel, if kernels have it.
pub(super) fn body(wrapper: &Routine) -> Option<String> {
    call(wrapper, "Thread")
        .filter(|(callers, _)| *callers != Callers::Collective)
        .map(|(_, call)| call)
}

/// The forms of `wrapper` that a wave or a workgroup calls, which the host does not have.
pub(super) fn group_forms<'a>(wrapper: &Routine<'a>) -> Vec<Routine<'a>> {
    let mut forms = Vec::new();
    for (group, mark) in GROUPS {
        let Some((callers, body)) = call(wrapper, group) else { continue };
        let mut names = Vec::from_iter(
            (callers != Callers::Thread).then(|| format!("{}_{mark}", wrapper.name)),
        );
        // Before version 3 a collective had the mark before its last word.
        if (callers, group) == (Callers::Collective, "Workgroup")
            && wrapper.element != Element::Raw(1)
        {
            let verb = wrapper
                .name
                .rfind("_to_all")
                .or(wrapper.name.rfind('_'))
                .expect("a name has a prefix");
            names.push(format!("{}_{mark}{}", &wrapper.name[..verb], &wrapper.name[verb..]));
        }
        forms.extend(names.into_iter().map(|name| Routine {
            name,
            body: body.clone(),
            ..wrapper.clone()
        }));
    }
    forms
}

fn call(wrapper: &Routine, group: &str) -> Option<(Callers, String)> {
    let operation =
        wrapper.operation.filter(|operation| operation.forms.contains(&Form::Device))?;
    let is_raw = match wrapper.element {
        Element::Named(ty, name)
            if device::native(ty, name).is_some() && operation.suits_card(ty) =>
        {
            false
        }
        Element::Raw(1) => true,
        _ => return None,
    };
    let has = |name| wrapper.arguments().contains(&name);
    if wrapper.scope == Scope::Stream
        || has("pSync")
        || has("ivar") && has("cmp_value") && !has("cmp")
    {
        return None;
    }
    let function = device::functions(operation).into_iter().nth(wrapper.is_deferred.into())?;
    let name = if has("cmp_value") { function.name.replace("_vector", "") } else { function.name };
    let argument = |Parameter { ty, name }: &Parameter| match name.as_str() {
        "ctx" | "team" => None,
        "cmp" => Some("symheap::Cmp(cmp)".into()),
        "sig_op" => Some("symheap::Signal(sig_op)".into()),
        "dest" if operation.primitive == Primitive::Broadcast => Some(format!(
            "{}detail::unless_root(team, PE_root, dest, source)",
            if is_raw { "(char *)" } else { "" }
        )),
        _ if is_raw && ty.contains("TYPE") => {
            Some(format!("({}){name}", ty.replace("TYPE", "char")))
        }
        _ => Some(name.clone()),
    };
    let team = match (has("team"), has("ctx")) {
        (true, _) => Some("detail::team_of(team)".into()),
        (false, on_context) => on_context.then(|| "detail::team_of(ctx)".into()),
    };
    let arguments: Vec<_> = wrapper.parameters.iter().filter_map(argument).chain(team).collect();
    let group = if function.callers == Callers::Thread {
        String::new()
    } else {
        format!("<symheap::{group}>")
    };
    let call = format!("symheap::{name}{group}({})", arguments.join(", "));
    let call = match (function.callers, wrapper.returns.as_str()) {
        (Callers::Collective, _) => {
            format!("{}{call}, 0", if has("ctx") { "(void)ctx, " } else { "" })
        }
        (_, "void ") => format!("(void){call}"),
        _ => call,
    };
    Some((function.callers, call))
}
