//! Python's names for the spec's types.

use proc_macro2::{Literal, TokenStream};
use quote::{format_ident, quote};
use symheap_spec::{OperationSpec, Spec, Type, TypeKind};

/// An element type of the Python API.
pub(super) struct PythonType<'a> {
    pub(super) name: String,
    /// `None` for `bool`, which the spec lacks. It has the operations that take any type.
    entry: Option<&'a Type>,
}

impl PythonType<'_> {
    pub(super) fn has(&self, spec: &Spec, operation: &OperationSpec) -> bool {
        spec.class(&operation.class).any_pod
            || self.entry.is_some_and(|ty| ty.is_in(&operation.class))
    }
}

pub(super) fn all(spec: &Spec) -> Vec<PythonType<'_>> {
    let named = |ty| PythonType { name: name(ty), entry: Some(ty) };
    let types = spec.types.iter().filter(|ty| ty.rust().is_some()).map(named);
    types.chain([PythonType { name: "bool".into(), entry: None }]).collect()
}

/// The names in NumPy and in Rust of the plain number that has the same bits as `ty`.
fn plain_names(ty: &Type) -> Option<(String, String)> {
    let bits = 8 * ty.size;
    Some(match ty.kind {
        TypeKind::Signed => (format!("int{bits}"), format!("i{bits}")),
        TypeKind::Unsigned => (format!("uint{bits}"), format!("u{bits}")),
        TypeKind::Float => (format!("float{bits}"), format!("f{bits}")),
        TypeKind::Bfloat => (format!("bfloat{bits}"), format!("bf{bits}")),
        TypeKind::Complex => (format!("complex{bits}"), format!("Complex<f{}>", bits / 2)),
        TypeKind::LongDouble | TypeKind::Opaque => return None,
    })
}

/// A plain number is named as in NumPy, and any other type as in the spec.
fn name(ty: &Type) -> String {
    match plain_names(ty) {
        Some((name, rust)) if ty.key.rsplit("::").next() == Some(&rust) => name,
        _ => ty.names[0].name.clone(),
    }
}

/// The code of `ty` in the buffer protocol. Where that has none, an element is so many bytes of padding.
fn buffer_format(ty: &Type) -> String {
    let codes: &[_] = match ty.kind {
        TypeKind::Signed => &[(1, "b"), (2, "h"), (4, "i"), (8, "l")],
        TypeKind::Unsigned => &[(1, "B"), (2, "H"), (4, "I"), (8, "L")],
        TypeKind::Float => &[(2, "e"), (4, "f"), (8, "d")],
        TypeKind::Complex => &[(8, "Zf"), (16, "Zd")],
        _ => &[],
    };
    let code = codes.iter().find(|(size, _)| *size == ty.size);
    code.map_or_else(|| format!("{}x", ty.size), |(_, code)| code.to_string())
}

/// A `Dtype` for each type.
pub(crate) fn table(spec: &Spec) -> TokenStream {
    let types = all(spec);
    let rows = types.iter().enumerate().map(|(index, PythonType { name, entry })| {
        let (kind, size, align) = entry.map_or((TypeKind::Opaque, 1, 1), |ty| (ty.kind, ty.size, ty.align));
        let plain_name = entry.and_then(plain_names).map(|(name, _)| name);
        let plain = types.iter().position(|ty| Some(&ty.name) == plain_name.as_ref()).unwrap_or(index);
        let format = std::ffi::CString::new(entry.map_or("?".into(), buffer_format));
        let (kind, format) = (format_ident!("{kind:?}"), Literal::c_string(&format.expect("it has no null")));
        quote!(Dtype { index: #index, plain: #plain, name: #name, kind: Kind::#kind, size: #size, align: #align, format: #format })
    });
    quote!(&[#(#rows),*])
}
