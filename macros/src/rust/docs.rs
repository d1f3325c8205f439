//! The documentation of each method: the spec's sentence, and what its primitive and form add.

use proc_macro2::TokenStream;
use quote::quote;
use symheap_spec::{Form, Layout, Name, OperationSpec, Primitive, WaitGoal};

pub(super) fn of_method(operation: &OperationSpec, form: Form, method: &str) -> TokenStream {
    let primitive = &operation.primitive;
    let family = match primitive {
        Primitive::Atomic(_) | Primitive::Peek => "atomics",
        Primitive::Watch { .. } => "waits",
        _ if primitive.is_collective() => "collectives",
        _ => "transfers",
    };
    let plain = format!("[`{0}`](crate::Handle::{0})", operation.name);
    let summary = match form {
        Form::InPlace => format!("{plain}, with `data` as both source and destination."),
        Form::Value => format!("{plain} of one `value`, which returns the result."),
        Form::Array => format!("{plain} of an array of `values`, which returns the result."),
        Form::Vec => format!("{plain}, which returns the result as a vector."),
        _ => operation.doc.clone(),
    };
    let (details, completion) = (details(primitive, form), completion(primitive, form));
    let doc =
        format!("{summary} {details}\n\n{completion} See [{family}](crate::operations::{family}).");
    let alias = operation.standard.contains(&form).then(|| format!("shmem_{method}")).into_iter();
    quote!(#[doc = #doc] #(#[doc(alias = #alias)])*)
}

pub(super) fn of_function(
    operation: &OperationSpec,
    form: Form,
    method: &str,
    name: &Name,
) -> TokenStream {
    let doc = format!("[`{method}`](::symheap::Handle::{method}) for [`Element`].");
    let is_typed_in_c = operation.is_standard(name, form) && !operation.untyped;
    let alias = is_typed_in_c.then(|| format!("shmem_{}_{method}", name.name)).into_iter();
    quote!(#[doc = #doc] #(#[doc(alias = #alias)])*)
}

pub(crate) fn details(primitive: &Primitive, form: Form) -> &'static str {
    use Primitive::{
        Accumulate, Alltoallv, Atomic, Broadcast, Collect, Get, Put, PutSignal, Watch,
    };
    match (primitive, form) {
        (Put(layout) | Get(layout) | Accumulate(layout), _) => match layout {
            Layout::Contiguous => "Both must be equally long.",
            Layout::Elements | Layout::Blocks => {
                "Strides count elements, from one start to the next."
            }
            Layout::Strided => {
                "The local side gives the shape; the remote strides count elements, for each axis."
            }
            Layout::Indexed => "There must be a local element for each index.",
        },
        (Primitive::Load, Form::Nonblocking) => "Stores it in `dest`.",
        (PutSignal, _) => "Whoever sees the signal sees the data.",
        (Atomic(atomic), Form::Blocking) if atomic.fetch => "Returns the old value.",
        (Atomic(_), Form::Nonblocking) => "Stores the old value in `old`.",
        (Watch { goal: None, blocks: true, .. }, _) => "Returns the value that did.",
        (Watch { goal: Some(WaitGoal::Any), .. }, _) => "Returns its index.",
        (Watch { goal: Some(WaitGoal::Some), .. }, _) => "Returns the indices of all that do.",
        (Broadcast, Form::Blocking) => "The other PEs' `source` is ignored, and may be empty.",
        (Collect, Form::Blocking) => "Returns how many elements that makes.",
        (Alltoallv, Form::Blocking) => "Returns how many elements came from each PE.",
        _ => "",
    }
}

pub(crate) fn completion(primitive: &Primitive, form: Form) -> &'static str {
    match (primitive, form) {
        _ if primitive.is_collective() => "Collective, and complete on return.",
        (Primitive::Watch { .. } | Primitive::Peek, _) => "Not collective.",
        (_, Form::Nonblocking) => {
            "One-sided. It returns at once, and is complete by the next quiet or the end of the scope."
        }
        (Primitive::Get(_) | Primitive::Load, _) => "One-sided, and complete on return.",
        (Primitive::Atomic(atomic), _) if atomic.fetch => "One-sided, and complete on return.",
        _ => "One-sided, and complete by the next quiet or barrier.",
    }
}
