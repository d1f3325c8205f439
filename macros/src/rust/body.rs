//! The one line inside each method: a call of a function in symheap's `operations`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use symheap_spec::{
    AtomicOperator, AtomicSpec, CombineOperator, Form, Layout, Operand, OperationSpec, Primitive,
    WaitGoal,
};

pub(super) fn of(operation: &OperationSpec, form: Form, name: &str) -> TokenStream {
    let completion = if form == Form::Nonblocking { quote!(Deferred) } else { quote!(Blocking) };
    let call = quote! {
        crate::operations::Call {
            context: self.context(),
            name: #name,
            completion: ::symheap_core::memory::Completion::#completion,
            stream: None,
        }
    };
    through(&call, operation, form)
}

/// The line for an operation whose `Call` is `call`.
pub(super) fn through(call: &TokenStream, operation: &OperationSpec, form: Form) -> TokenStream {
    let (transfers, atomics, waits) = (
        quote!(crate::operations::transfers),
        quote!(crate::operations::atomics),
        quote!(crate::operations::waits),
    );
    match &operation.primitive {
        Primitive::Put(layout) => transfer(call, &quote!(put(dest.view(), pe)), *layout, true),
        Primitive::Get(layout) => transfer(call, &quote!(get(source.view(), pe)), *layout, false),
        Primitive::Accumulate(layout) => {
            transfer(call, &quote!(accumulate(dest.view(), scale, pe)), *layout, true)
        }
        Primitive::Store => quote!(#transfers::store(#call, dest, value, pe)),
        Primitive::Load if form == Form::Nonblocking => {
            quote!(#transfers::contiguous(#call, #transfers::Sides::get(source.into(), pe), (dest.single(), 1)))
        }
        Primitive::Load => quote!(#transfers::load(#call, source, pe)),
        Primitive::PutSignal => {
            quote!(#transfers::put_signal(#call, #transfers::Sides::put(dest.view(), pe), source.readable(), flag, signal))
        }
        Primitive::Atomic(description) => {
            let atomic = atomic(description);
            match (form, description.fetch) {
                (Form::Nonblocking, _) => {
                    quote!(#atomics::fetch_into(#call, old.single(), target, #atomic, pe))
                }
                (_, true) => quote!(#atomics::fetch(#call, target, #atomic, pe)),
                (_, false) => quote!(#atomics::update(#call, target, #atomic, pe)),
            }
        }
        Primitive::Peek => quote!(#atomics::peek(#call, word)),
        Primitive::Watch { goal: None, blocks: true, .. } => {
            quote!(#waits::wait(#call, word, cmp, value))
        }
        Primitive::Watch { goal: None, blocks: false, .. } => {
            quote!(#waits::test(#call, word, cmp, value))
        }
        Primitive::Watch { goal: Some(goal), blocks, vector } => {
            let values = if *vector { quote!(Each(values)) } else { quote!(Same(value)) };
            let (method, discard) = (
                format_ident!("{}", goal.word()),
                (*goal == WaitGoal::All && *blocks).then(|| quote!(;)),
            );
            quote!(#waits::Set { words: words.view(), skip, cmp, values: #waits::Values::#values, blocks: #blocks }.#method(#call) #discard)
        }
        collective => self::collective(call, collective, form),
    }
}

fn transfer(call: &TokenStream, sides: &TokenStream, layout: Layout, outward: bool) -> TokenStream {
    let module = quote!(crate::operations::transfers);
    let (local, array, strides) = if outward {
        (
            quote!(source.readable()),
            quote!(source.readable_array(), dest_strides),
            quote!([dest_stride, source_stride]),
        )
    } else {
        (
            quote!(dest.writable()),
            quote!(dest.writable_array(), source_strides),
            quote!([source_stride, dest_stride]),
        )
    };
    let (function, arguments) = match layout {
        Layout::Contiguous => (quote!(contiguous), local),
        Layout::Elements => (quote!(blocks), quote!(#local, #strides, 1, count)),
        Layout::Blocks => (quote!(blocks), quote!(#local, #strides, block_len, count)),
        Layout::Strided => (quote!(strided), array),
        Layout::Indexed => (quote!(indexed), quote!(#local, indices)),
    };
    quote!(#module::#function(#call, #module::Sides::#sides, #arguments))
}

/// The engine's `AtomicOp`.
pub(crate) fn atomic_op(atomic: &AtomicSpec) -> TokenStream {
    let op = match atomic.operator {
        AtomicOperator::None => quote!(Fetch),
        AtomicOperator::Replace if atomic.fetch => quote!(Swap),
        AtomicOperator::Replace => quote!(Set),
        AtomicOperator::CompareSwap => quote!(CompareSwap),
        AtomicOperator::Combine(combining) => {
            let combining = operator(combining);
            quote!(Combine(#combining))
        }
    };
    quote!(::symheap_core::memory::AtomicOp::#op)
}

fn atomic(atomic: &AtomicSpec) -> TokenStream {
    let op = atomic_op(atomic);
    let operands = atomic.operands.iter().map(|operand| match operand {
        Operand::Parameter(name) => quote::ToTokens::into_token_stream(format_ident!("{name}")),
        Operand::Constant(n) => quote!(crate::operations::atomics::constant(#n)),
    });
    quote!(crate::operations::atomics::atomic::<T, _>(#op, [#(#operands),*]))
}

pub(crate) fn operator(operator: CombineOperator) -> TokenStream {
    let variant = format_ident!("{operator:?}");
    quote!(::symheap_core::base::scalar::Operator::#variant)
}

fn collective(call: &TokenStream, primitive: &Primitive, form: Form) -> TokenStream {
    let module = quote!(crate::operations::collectives);
    let (dest, source) = (quote!(dest.writable()), quote!(source.readable()));
    let room = quote!(#module::room_in(#dest));
    let reduction = |combining: &CombineOperator| {
        let combining = operator(*combining);
        quote!(#module::reduction::<T>(#combining))
    };
    let elementwise = |collective: TokenStream| match form {
        Form::InPlace => quote!(#module::in_place(#call, #collective, data.writable())),
        Form::Array => quote!(#module::array(#call, #collective, values)),
        Form::Value => quote!(#module::value(#call, #collective, value)),
        _ => quote!(#module::elementwise(#call, #collective, #dest, #source)),
    };
    match (primitive, form) {
        (Primitive::Broadcast, _) => elementwise(quote!(#module::broadcast::<T>(root))),
        (Primitive::Reduce(operator), _) => {
            let reduction = reduction(operator);
            elementwise(quote!(#module::Collective::Reduce(#reduction)))
        }
        (Primitive::Scan { operator, inclusive }, _) => {
            let reduction = reduction(operator);
            elementwise(quote!(#module::Collective::Scan(#reduction, #inclusive)))
        }
        (Primitive::ReduceScatter(operator), _) => {
            let reduction = reduction(operator);
            quote!(#module::reduce_scatter(#call, #dest, #source, #reduction))
        }
        (Primitive::Fcollect, Form::Value) => quote!(#module::fcollect_value(#call, value)),
        (Primitive::Fcollect, _) => quote!(#module::fcollect::<T>(#call, #dest, #source)),
        (Primitive::Collect, Form::Vec) => quote!(#module::collect_vec(#call, #source)),
        (Primitive::Collect, _) => quote!(#module::collect::<T>(#call, #room, #source)),
        (Primitive::Alltoall, _) => quote!(#module::alltoall::<T>(#call, #dest, #source)),
        (Primitive::Alltoalls, _) => {
            quote!(#module::alltoalls::<T>(#call, #dest, #source, [dest_stride, source_stride], count))
        }
        (Primitive::Alltoallv, Form::Vec) => quote!(#module::alltoallv_vec(#call, #source, counts)),
        (Primitive::Alltoallv, _) => quote!(#module::alltoallv::<T>(#call, #room, #source, counts)),
        _ => unreachable!("the others are not collective"),
    }
}
