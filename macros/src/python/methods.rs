//! The methods of Python's handles. Each is one line that calls a function of the crate's `operations`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use symheap_spec::{Form, Layout, Operand, OperationSpec, Primitive, Spec, WaitGoal};

use super::{docstring, takes_dtype, types};
use crate::rust::body::{atomic_op, operator};
use crate::rust::signature::{MethodSignature, Parameter, Returns};

pub(crate) fn generate(spec: &Spec, class: &TokenStream) -> TokenStream {
    let (types, mut methods) = (types::all(spec), TokenStream::new());
    for operation in &spec.operations {
        let granted: Vec<_> = types.iter().map(|ty| ty.has(spec, operation)).collect();
        methods.extend(
            operation.methods().map(|(form, name)| method(operation, form, &name, &granted)),
        );
    }
    quote! {
        #[::pyo3::pymethods]
        #[allow(clippy::too_many_arguments)]
        impl #class { #methods }
    }
}

fn method(operation: &OperationSpec, form: Form, name: &str, granted: &[bool]) -> TokenStream {
    let signature = MethodSignature::of(operation, form);
    let names: Vec<_> =
        signature.parameters.iter().map(|(name, _)| format_ident!("{name}")).collect();
    let types = signature.parameters.iter().map(|&(name, parameter)| match parameter {
        Parameter::Symmetric | Parameter::SymRef | Parameter::Flag => quote!(&crate::sym::PySym),
        Parameter::Number if ["pe", "root"].contains(&name) => quote!(crate::arguments::PeArgument),
        Parameter::Number => quote!(usize),
        Parameter::Numbers => quote!(crate::arguments::Numbers),
        Parameter::Cmp => quote!(crate::arguments::PyCmp),
        Parameter::Skip => quote!(Option<Vec<bool>>),
        Parameter::Signal => quote!(&crate::arguments::PySignal),
        _ => quote!(&::pyo3::Bound<'py, ::pyo3::PyAny>),
    });
    let (keyword, dtype) = takes_dtype(operation)
        .then(|| (quote!(*, dtype = None), quote!(dtype: Option<crate::dtype::DtypeArgument>)))
        .unzip();
    let is_deferred = form == Form::Nonblocking;
    // A stream cannot return a value, but the value of a wait is seldom wanted.
    let suits_stream = operation.forms.contains(&Form::Stream)
        && (signature.returns == Returns::Nothing
            || matches!(operation.primitive, Primitive::Watch { .. }));
    let (doc, function, body) =
        (docstring(operation, form), format_ident!("{name}"), body(operation, form));
    quote! {
        #[doc = #doc]
        #[pyo3(signature = (#(#names,)* #keyword))]
        fn #function<'py>(&self, py: ::pyo3::Python<'py>, #(#names: #types,)* #dtype) -> ::pyo3::PyResult<::pyo3::Bound<'py, ::pyo3::PyAny>> {
            static METHOD: crate::call::Method = crate::call::Method { name: #name, granted: &[#(#granted),*], is_deferred: #is_deferred, suits_stream: #suits_stream };
            let call = self.0.call(py, &METHOD);
            call.reply(#body)
        }
    }
}

fn body(operation: &OperationSpec, form: Form) -> TokenStream {
    let (transfers, atomics, waits) = (quote!(transfers), quote!(atomics), quote!(waits));
    let line = match &operation.primitive {
        Primitive::Put(layout) => transfer(&quote!(Put), *layout, true),
        Primitive::Get(layout) => transfer(&quote!(Get), *layout, false),
        Primitive::Accumulate(layout) => transfer(&quote!(Accumulate(scale)), *layout, true),
        Primitive::Store => quote!(#transfers::store(call, dest, value, pe.0)),
        Primitive::Load if form == Form::Nonblocking => {
            transfer(&quote!(Get), Layout::Contiguous, false)
        }
        Primitive::Load => quote!(#transfers::load(call, source, pe.0)),
        Primitive::PutSignal => {
            quote!(#transfers::put_signal(call, dest, source, flag, signal, pe.0))
        }
        Primitive::Atomic(atomic) => {
            let (op, fetches) = (atomic_op(atomic), atomic.fetch);
            let operands = atomic.operands.iter().map(|operand| match operand {
                Operand::Parameter(name) => {
                    let name = format_ident!("{name}");
                    quote!(crate::operations::atomics::AtomicOperand::Given(#name))
                }
                Operand::Constant(n) => {
                    quote!(crate::operations::atomics::AtomicOperand::Whole(#n))
                }
            });
            match form {
                Form::Nonblocking => {
                    quote!(#atomics::fetch_into(call, old, target, #op, &[#(#operands),*], pe.0))
                }
                _ => quote!(#atomics::apply(call, target, #op, &[#(#operands),*], #fetches, pe.0)),
            }
        }
        Primitive::Peek => quote!(#atomics::peek(call, word)),
        Primitive::Watch { goal: None, blocks: true, .. } => {
            quote!(#waits::wait(call, word, cmp, value))
        }
        Primitive::Watch { goal: None, blocks: false, .. } => {
            quote!(#waits::test(call, word, cmp, value))
        }
        Primitive::Watch { goal: Some(goal), blocks, vector } => {
            let values = if *vector { quote!(values) } else { quote!(value) };
            let discard = (*goal == WaitGoal::All && *blocks).then(|| quote!(.map(drop)));
            let goal = format_ident!("{}", goal.word());
            quote!(#waits::WatchedWords { words, skip, cmp, values: #values, has_each: #vector, blocks: #blocks }.#goal(call) #discard)
        }
        collective => self::collective(collective, form),
    };
    quote!(crate::operations::#line)
}

fn transfer(direction: &TokenStream, layout: Layout, outward: bool) -> TokenStream {
    let (remote, local, strides, steps) = match outward {
        true => (
            quote!(dest),
            quote!(source),
            quote!(dest_strides),
            quote!([dest_stride, source_stride]),
        ),
        false => (
            quote!(source),
            quote!(dest),
            quote!(source_strides),
            quote!([source_stride, dest_stride]),
        ),
    };
    let method = match layout {
        Layout::Contiguous => quote!(same_shape(#local)),
        Layout::Elements => quote!(blocks(#local, #steps, 1, count)),
        Layout::Blocks => quote!(blocks(#local, #steps, block_len, count)),
        Layout::Strided => quote!(strided(#local, &#strides.0)),
        Layout::Indexed => quote!(indexed(#local, &indices.0)),
    };
    quote!(transfers::RemoteSide::new(call, crate::operations::transfers::Direction::#direction, #remote, pe.0)?.#method)
}

fn collective(primitive: &Primitive, form: Form) -> TokenStream {
    let request = match *primitive {
        Primitive::Broadcast => quote!(Broadcast(root.0)),
        Primitive::Fcollect => quote!(Fcollect),
        Primitive::Alltoall => quote!(Alltoall),
        Primitive::Alltoalls => quote!(Alltoalls([dest_stride, source_stride], count)),
        Primitive::Reduce(by) => {
            let by = operator(by);
            quote!(Reduce(#by))
        }
        Primitive::ReduceScatter(by) => {
            let by = operator(by);
            quote!(ReduceScatter(#by))
        }
        Primitive::Scan { operator: by, inclusive } => {
            let by = operator(by);
            quote!(Scan(#by, #inclusive))
        }
        Primitive::Collect | Primitive::Alltoallv => {
            let counts = if *primitive == Primitive::Collect {
                quote!(None)
            } else {
                quote!(Some(&counts.0))
            };
            let dest = if form == Form::Vec { quote!(None) } else { quote!(Some(dest)) };
            return quote!(collectives::uneven(call, #dest, source, #counts, dtype));
        }
        _ => unreachable!("the others are not collective"),
    };
    let request = quote!(crate::operations::collectives::CollectiveRequest::#request);
    match form {
        Form::InPlace => quote!(collectives::run(call, #request, data, None, dtype)),
        Form::Value => quote!(collectives::of_value(call, #request, value, dtype)),
        Form::Array => quote!(collectives::of_values(call, #request, values, dtype)),
        _ => quote!(collectives::run(call, #request, dest, Some(source), dtype)),
    }
}
