//! One C function: its prototype, and the Rust call that does its work.

use symheap_spec::Operation;

use super::element::Element;

#[derive(Clone)]
pub(super) struct Parameter {
    /// As C writes it before the name, with `TYPE` for the element.
    pub(super) ty: String,
    pub(super) name: String,
}

/// How a routine names the PEs and the stream of operations that it concerns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    /// By its own parameters, or not at all.
    Plain,
    /// By a context, which is its first parameter.
    Context,
    /// By a start, a stride and a size.
    ActiveSet,
    /// As `Plain`, in the order of a GPU stream, which is its last parameter.
    Stream,
}

#[derive(Clone)]
pub(super) struct Routine<'a> {
    pub(super) name: String,
    pub(super) returns: String,
    pub(super) parameters: Vec<Parameter>,
    pub(super) is_variadic: bool,
    /// A Rust expression over the parameters. In it `TYPE` is the element, `CTX` the context and
    /// `CALL` the routine itself.
    pub(super) body: String,
    pub(super) element: Element<'a>,
    pub(super) scope: Scope,
    /// Whether it is complete only by the next quiet.
    pub(super) is_deferred: bool,
    /// Whether `shmem.h` has it, and then `pshmem.h` its twin; otherwise `shmemx.h` does.
    pub(super) is_standard: bool,
    /// The spec's entry, if it comes from one.
    pub(super) operation: Option<&'a Operation>,
    /// Its name less prefix, context and type, if a type-generic form selects it.
    pub(super) generic: Option<String>,
}

impl<'a> Routine<'a> {
    /// From a prototype such as `void *shmem_malloc(size_t size)`.
    pub(super) fn new(prototype: &str, body: impl Into<String>) -> Self {
        let (head, list) = prototype.split_once('(').expect("a prototype has parameters");
        let Parameter { ty: returns, name } = Parameter::new(head);
        let list = list.trim_end_matches(')');
        Self {
            is_standard: !name.starts_with("shmemx_"),
            name,
            returns,
            parameters: Parameter::list(list.trim_end_matches(", ...")),
            is_variadic: list.ends_with("..."),
            body: body.into(),
            element: Element::Raw(1),
            scope: Scope::Plain,
            is_deferred: false,
            operation: None,
            generic: None,
        }
    }

    /// The same with a context as first parameter.
    pub(super) fn on_context(&self) -> Self {
        let parameters = [Parameter::list("shmem_ctx_t ctx"), self.parameters.clone()].concat();
        let name = self.name.replacen('_', "_ctx_", 1);
        Self { name, parameters, scope: Scope::Context, ..self.clone() }
    }

    /// Its name, and that of its twin for profilers.
    pub(super) fn symbols(&self) -> impl Iterator<Item = String> {
        let twin = self.is_standard.then(|| format!("p{}", self.name));
        std::iter::once(self.name.clone()).chain(twin)
    }

    pub(super) fn passes_by_value(&self) -> bool {
        self.returns == "TYPE " || self.parameters.iter().any(|parameter| parameter.ty == "TYPE ")
    }

    /// Its C prototype under `name`.
    pub(super) fn prototype(&self, name: &str) -> String {
        let element = self.element.c();
        let declare = |ty: &str, name: &str| ty.replace("TYPE", &element) + name;
        let mut list: Vec<_> =
            self.parameters.iter().map(|Parameter { ty, name }| declare(ty, name)).collect();
        list.extend(self.is_variadic.then(|| "...".into()));
        let list = if list.is_empty() { "void".into() } else { list.join(", ") };
        format!("{}({list})", declare(&self.returns, name))
    }

    /// Its parameters' names, to pass them on.
    pub(super) fn arguments(&self) -> Vec<&str> {
        self.parameters.iter().map(|parameter| parameter.name.as_str()).collect()
    }
}

impl Parameter {
    fn new(declaration: &str) -> Self {
        let (ty, name) = declaration.split_at(declaration.rfind([' ', '*']).map_or(0, |at| at + 1));
        Self { ty: ty.trim_start().into(), name: name.into() }
    }

    pub(super) fn list(declarations: &str) -> Vec<Self> {
        declarations.split(',').filter(|text| *text != "void").map(Self::new).collect()
    }
}
