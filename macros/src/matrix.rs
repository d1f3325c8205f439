//! The table through which the matrix calls each typed function. The checks are hand-written, in
//! symheap's `testing::matrix`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use symheap_spec::Spec;
use syn::parse::{Parse, ParseStream};

use crate::rust::signature::{Parameter, Signature};

/// Another crate's YAML file, and the module that `types!` made of it.
pub(crate) struct OwnTypes {
    pub(crate) file: syn::LitStr,
    module: syn::Path,
}

impl Parse for OwnTypes {
    fn parse(input: ParseStream) -> syn::Result<Self> {
        let (file, _, module) = (input.parse()?, input.parse::<syn::Token![,]>()?, input.parse()?);
        input.parse::<Option<syn::Token![,]>>()?;
        Ok(Self { file, module })
    }
}

pub(crate) fn main(spec: &Spec, own: Option<&OwnTypes>) -> TokenStream {
    let (file, module) = match own {
        Some(OwnTypes { file, module }) => {
            (quote!(Some(::core::include_bytes!(#file))), quote!(#module))
        }
        None => (quote!(None), quote!(::symheap::typed)),
    };
    let mut entries = Vec::new();
    for (_, name) in spec.names().filter(|(ty, _)| ty.rust().is_some()) {
        let (type_name, type_module) = (&name.name, format_ident!("{}", name.name));
        for operation in spec.operations_of(name) {
            for (form, method) in operation.methods() {
                let Signature { parameters, returns, .. } = Signature::of(operation, form);
                let arguments = parameters.iter().map(|(name, parameter)| {
                    let accessor = format_ident!("{}", format!("{parameter:?}").to_lowercase());
                    let borrow = (*parameter == Parameter::Values).then(|| quote!(&));
                    quote!(#borrow arguments.#accessor(#name))
                });
                let (function, output) = (
                    format_ident!("{method}"),
                    format_ident!("{}", format!("{returns:?}").to_lowercase()),
                );
                entries.push(quote! {
                    (#type_name, #method, |handle, arguments| {
                        Output::#output(#module::#type_module::#function(handle, #(#arguments),*))
                    })
                });
            }
        }
    }
    quote! {
        fn main() -> ::std::process::ExitCode {
            use ::symheap::__private::matrix::{Entry, Output, run};
            #[allow(clippy::unit_arg)]
            static TABLE: &[Entry] = &[#(#entries),*];
            run(#file, TABLE)
        }
    }
}
