//! The C library's exports, its headers and its matrix.
//!
//! A [`Routine`] describes one C function, once. `typed` makes them from the spec, and `untyped`
//! lists the rest. The other modules each write all routines out in one way.

mod element;
pub(crate) mod exports;
pub(crate) mod headers;
mod kernels;
pub(crate) mod matrix;
mod rocshmem;
mod routine;
mod streams;
mod typed;
mod untyped;

use routine::Routine;
use symheap_spec::Spec;

fn routines(spec: &Spec) -> Vec<Routine<'_>> {
    untyped::routines().chain(typed::routines(spec)).chain(streams::routines(spec)).collect()
}

/// Names and texts, as a constant slice.
pub(crate) fn files(files: Vec<(&str, String)>) -> proc_macro2::TokenStream {
    let (names, texts): (Vec<_>, Vec<_>) = files.into_iter().unzip();
    quote::quote!(&[#((#names, #texts)),*])
}
