//! The Python API: its element types, its methods, and their stubs.
//!
//! A method has the name and the parameters of Rust's. It takes its element type from its arrays.

pub(crate) mod methods;
pub(crate) mod stubs;
pub(crate) mod types;

use symheap_spec::{Form, Layout, OperationSpec, Primitive};

use crate::rust::docs;

/// Whether the method has the keyword `dtype`. A collective may have no array to take its type from.
fn takes_dtype(operation: &OperationSpec) -> bool {
    operation.primitive.is_collective()
}

fn docstring(operation: &OperationSpec, form: Form) -> String {
    let (primitive, name) = (&operation.primitive, &operation.name);
    let summary = match form {
        Form::InPlace => format!("`{name}`, with `data` as both source and destination."),
        Form::Value => format!("`{name}` of one `value`, which returns the result."),
        Form::Array => format!("`{name}` of `values`, which returns the result as a NumPy array."),
        Form::Vec => format!("`{name}`, which returns the result as a NumPy array."),
        _ => operation.doc.clone(),
    };
    let details = match primitive {
        Primitive::Put(Layout::Contiguous)
        | Primitive::Get(Layout::Contiguous)
        | Primitive::Accumulate(Layout::Contiguous) => {
            "Both must have one shape, and may have any strides."
        }
        _ => docs::details(primitive, form),
    };
    let completion = match form {
        Form::Nonblocking => {
            "One-sided. It returns at once, and is complete by the next quiet or barrier."
        }
        _ => docs::completion(primitive, form),
    };
    format!("{}\n\n{completion}", format!("{summary} {details}").trim_end())
}
