//! Turns symheap's spec into code. Use these macros through the `symheap` crate.
//!
//! Each generated function is one line that calls hand-written code, and nothing generated for Rust
//! is `unsafe`, so no edit of a spec can be unsound.

#![forbid(unsafe_code)]

mod c;
mod c_syntax;
mod device;
mod matrix;
mod numeric;
mod python;
mod rust;
mod source;
mod test;

use proc_macro::TokenStream;
use syn::parse_macro_input;

/// The trait of each class.
#[proc_macro]
pub fn classes(_: TokenStream) -> TokenStream {
    source::from_builtin(|spec| Ok(rust::classes(spec)))
}

/// Each operation as a method, with the visibility given.
#[proc_macro]
pub fn methods(visibility: TokenStream) -> TokenStream {
    source::from_builtin(|spec| Ok(rust::methods(spec, &visibility.into())))
}

/// The atomics and the batches of a distributed array.
#[proc_macro]
pub fn array_methods(_: TokenStream) -> TokenStream {
    source::from_builtin(|spec| Ok(rust::array::methods(spec)))
}

/// Each operation that a GPU stream has, as a method.
#[proc_macro]
pub fn stream_methods(_: TokenStream) -> TokenStream {
    source::from_builtin(rust::stream::methods)
}

/// The text of `symheap/device.hpp`.
#[proc_macro]
pub fn device_header(_: TokenStream) -> TokenStream {
    source::from_builtin(|spec| Ok(quote::ToTokens::into_token_stream(device::header(spec)?)))
}

/// The table through which the GPU's matrix calls a stream's methods.
#[proc_macro]
pub fn stream_entries(_: TokenStream) -> TokenStream {
    source::from_builtin(|spec| Ok(matrix::stream_entries(spec)))
}

/// The table from which the GPU's matrix makes its kernels.
#[proc_macro]
pub fn device_functions(_: TokenStream) -> TokenStream {
    source::from_builtin(|spec| Ok(matrix::device_functions(spec)))
}

/// What `types!` gives, for symheap's own types.
#[proc_macro]
pub fn builtin_types(_: TokenStream) -> TokenStream {
    source::from_builtin(rust::types)
}

/// A `u64` that differs between specs.
#[proc_macro]
pub fn digest(_: TokenStream) -> TokenStream {
    source::from_builtin(|spec| Ok(quote::ToTokens::into_token_stream(spec.digest())))
}

#[expect(missing_docs, reason = "documented where symheap re-exports it")]
#[proc_macro]
pub fn types(file: TokenStream) -> TokenStream {
    source::from_file(&parse_macro_input!(file), rust::types)
}

#[expect(missing_docs, reason = "documented where symheap re-exports it")]
#[proc_macro]
pub fn matrix(input: TokenStream) -> TokenStream {
    if input.is_empty() {
        return source::from_builtin(|spec| Ok(matrix::main(spec, None)));
    }
    let own: matrix::OwnTypes = parse_macro_input!(input);
    source::from_file(&own.file, |spec| Ok(matrix::main(spec, Some(&own))))
}

#[expect(missing_docs, reason = "documented where symheap re-exports it")]
#[proc_macro_attribute]
pub fn test(options: TokenStream, function: TokenStream) -> TokenStream {
    test::expand(options.into(), function.into())
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}

#[expect(missing_docs, reason = "documented where symheap re-exports it")]
#[proc_macro_derive(Numeric)]
pub fn numeric(input: TokenStream) -> TokenStream {
    numeric::derive(input.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// The C library's exports. It expands inside `symheap-c`, whose modules they call.
#[proc_macro]
pub fn c_exports(_: TokenStream) -> TokenStream {
    source::from_builtin(|spec| Ok(c::exports::generate(spec).parse()?))
}

/// The generated headers, as a slice of names and texts.
#[proc_macro]
pub fn c_headers(_: TokenStream) -> TokenStream {
    source::from_builtin(|spec| Ok(c::files(c::headers::generate(spec))))
}

/// The generated part of the C matrix, as a slice of names and texts.
#[proc_macro]
pub fn c_matrix(_: TokenStream) -> TokenStream {
    source::from_builtin(|spec| Ok(c::files(c::matrix::generate(spec))))
}

/// The table of Python's element types. Like the next, it expands inside `symheap-python`.
#[proc_macro]
pub fn python_types(_: TokenStream) -> TokenStream {
    source::from_builtin(|spec| Ok(python::types::table(spec)))
}

/// Each operation as a method of the Python class given.
#[proc_macro]
pub fn python_methods(class: TokenStream) -> TokenStream {
    source::from_builtin(|spec| Ok(python::methods::generate(spec, &class.into())))
}

/// The text of the stub file for those methods.
#[proc_macro]
pub fn python_stubs(_: TokenStream) -> TokenStream {
    source::from_builtin(|spec| {
        Ok(quote::ToTokens::into_token_stream(python::stubs::generate(spec)))
    })
}
