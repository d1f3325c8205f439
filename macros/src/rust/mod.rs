//! The Rust API: class traits, methods, and the typed functions of each name.

pub(crate) mod array;
pub(crate) mod body;
pub(crate) mod docs;
pub(crate) mod signature;
pub(crate) mod stream;

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote};
use symheap_spec::{Class, Name, OperationSpec, Spec, Type, TypeKind};

use signature::MethodSignature;

/// A trait for each class.
pub(crate) fn classes(spec: &Spec) -> TokenStream {
    let class = |class: &Class| {
        let (name, doc) = (trait_name(&class.name), &class.doc);
        let parents = class.extends.iter().map(|parent| trait_name(parent));
        let members = spec.types.iter().filter(|ty| ty.is_in(&class.name)).filter_map(Type::rust);
        let members = members.map(|ty| format!("`{ty}`")).collect::<Vec<_>>().join(", ");
        let message = format!("`{{Self}}` is not in symheap's class `{}`", class.name);
        let note = format!("that class has {members}");
        quote! {
            #[doc = #doc]
            #[diagnostic::on_unimplemented(
                message = #message,
                note = #note,
                note = "`symheap::types!` adds types of your own to a class"
            )]
            pub trait #name: Element #(+ #parents)* {}
        }
    };
    spec.classes.iter().map(class).collect()
}

/// Every operation as a generic method, for the inside of a trait or an `impl`.
pub(crate) fn methods(spec: &Spec, visibility: &TokenStream) -> TokenStream {
    let mut methods = TokenStream::new();
    for operation in &spec.operations {
        let bound = bound(spec, operation);
        for (form, name) in operation.methods() {
            let signature = MethodSignature::of(operation, form);
            let (parameters, result) = signature.tokens(&quote!(T), &quote!(Self), true);
            let (docs, body) =
                (docs::of_method(operation, form, &name), body::of(operation, form, &name));
            let (name, [length, _]) = (format_ident!("{name}"), signature.length());
            methods.extend(quote! {
                #docs
                #[inline]
                #[track_caller]
                #[allow(clippy::too_many_arguments)]
                #visibility fn #name<T: #bound, #length>(&self, #parameters) #result { #body }
            });
        }
    }
    methods
}

/// What an operation's elements must be.
fn bound(spec: &Spec, operation: &OperationSpec) -> TokenStream {
    let class = trait_name(&operation.class);
    if spec.class(&operation.class).any_pod {
        quote!(::bytemuck::Pod)
    } else {
        quote!(crate::class::#class)
    }
}

/// The traits of each type, and the module `typed`.
pub(crate) fn types(spec: &Spec) -> syn::Result<TokenStream> {
    let (mut items, mut modules) = (TokenStream::new(), TokenStream::new());
    for (index, ty) in spec.types.iter().enumerate() {
        let Some(spelling) = ty.rust() else { continue };
        let parsed: syn::Type = syn::parse_str(spelling).map_err(|cause| {
            let message =
                format!("{}: `{spelling}` is not a Rust type ({cause}); write its path", ty.origin);
            syn::Error::new(Span::call_site(), message)
        })?;
        // Paths in the spec mean what they do at the call, not inside `typed`.
        let alias = format_ident!("__SymheapType{index}");
        items.extend(quote!(type #alias = #parsed;));
        items.extend(implementations(spec, ty, &parsed));
        modules.extend(ty.names.iter().map(|name| module(spec, ty, name, &alias)));
    }
    Ok(quote! {
        #items

        /// Every operation under every name of its type, as in C: `typed::int::put(&world, ..)` is
        /// `world.put::<i32>(..)`.
        #[allow(dead_code, private_interfaces, unreachable_pub, clippy::too_many_arguments)]
        pub mod typed { #modules }
    })
}

/// The traits of one type, and the compiler's checks of what its entry claims.
fn implementations(spec: &Spec, ty: &Type, parsed: &syn::Type) -> TokenStream {
    let Type { key, size, align, origin, .. } = ty;
    let classes = spec
        .classes
        .iter()
        .filter(|class| ty.is_in(&class.name))
        .map(|class| trait_name(&class.name));
    let wrong_size = format!("{origin}: `{key}` does not have {size} bytes; correct its `size`");
    let less_aligned = format!(
        "{origin}: `{key}` is aligned to less than {align} bytes; add `#[repr(align({align}))]` to \
         the type, as atomics need, or give its real `align`"
    );
    let more_aligned =
        format!("{origin}: `{key}` is aligned to more than {align} bytes; correct its `align`");
    let (kind, kind_check) = (kind_path(ty.kind), kind_check(ty, parsed));
    quote! {
        const _: () = {
            ::core::assert!(::core::mem::size_of::<#parsed>() == #size, "{}", #wrong_size);
            ::core::assert!(::core::mem::align_of::<#parsed>() >= #align, "{}", #less_aligned);
            ::core::assert!(::core::mem::align_of::<#parsed>() <= #align, "{}", #more_aligned);
        };
        #kind_check
        impl ::symheap::class::Element for #parsed {
            const KIND: ::symheap::Kind = #kind;
        }
        #(impl ::symheap::class::#classes for #parsed {})*
    }
}

/// Fails to compile unless the type holds the kind of number that its entry gives.
fn kind_check(ty: &Type, parsed: &syn::Type) -> Option<TokenStream> {
    let Type { key, origin, kind: claimed, .. } = ty;
    let others = TypeKind::all().filter(|kind| ![*claimed, TypeKind::LongDouble].contains(kind));
    let refusals = others.map(|real| {
        let (path, claimed, real) = (kind_path(real), claimed.word(), real.word());
        let message = format!(
            "{origin}: `{key}` has `kind: {claimed}`, but its Rust type is {real}; write `kind: {real}`"
        );
        quote!(#path => ::core::panic!("{}", #message),)
    });
    (*claimed != TypeKind::Opaque).then(|| {
        quote!(const _: () = match <#parsed as ::symheap::Numeric>::KIND { #(#refusals)* _ => {} };)
    })
}

fn kind_path(kind: TypeKind) -> TokenStream {
    let variant = format_ident!("{kind:?}");
    quote!(::symheap::Kind::#variant)
}

fn module(spec: &Spec, ty: &Type, name: &Name, alias: &Ident) -> TokenStream {
    let mut functions = TokenStream::new();
    for operation in spec.operations_of(name) {
        for (form, method) in operation.methods() {
            let signature = MethodSignature::of(operation, form);
            let (parameters, result) = signature.tokens(&quote!(Element), &quote!(H), false);
            let (docs, arguments) =
                (docs::of_function(operation, form, &method, name), signature.names());
            let (method, [length, n]) = (format_ident!("{method}"), signature.length());
            functions.extend(quote! {
                #docs
                #[inline]
                #[track_caller]
                pub fn #method<H: ::symheap::Handle, #length>(handle: &H, #parameters) #result {
                    handle.#method::<Element, #n>(#(#arguments),*)
                }
            });
        }
    }
    let in_c = name.c.as_ref().map(|c| format!(", which is `{c}` in C")).unwrap_or_default();
    let (module, doc) =
        (format_ident!("{}", name.name), format!("Operations on `{}`{in_c}.", ty.key));
    quote! {
        #[doc = #doc]
        pub mod #module {
            /// The type that this name stands for.
            pub type Element = super::super::#alias;
            #functions
        }
    }
}

fn trait_name(class: &str) -> Ident {
    let capitalised = |word: &str| word.get(..1).map(|first| first.to_uppercase() + &word[1..]);
    format_ident!("{}", class.split('_').filter_map(capitalised).collect::<String>())
}
