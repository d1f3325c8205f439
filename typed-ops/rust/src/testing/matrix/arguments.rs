//! Untyped arguments and results, and the accessors by which the generated table gives them types.

#![expect(
    missing_docs,
    reason = "each accessor is named after the kind of parameter that it gives"
)]

use std::marker::PhantomData;

use bytemuck::Pod;
use symheap_core::Context;
use symheap_core::memory::Local;

use crate::buffer::sealed::{Outlasts, Readable, Single, Writable};
use crate::handle::sealed::Sealed;
use crate::operations::{from_bits, to_bits};
use crate::{Cmp, Dest, Handle, Signal, Slot, Source, Strided, SymRef, SymSlice};

/// Stands for any handle, so that each function is compiled once.
pub struct AnyHandle<'a>(pub(super) &'a Context);

impl Sealed for AnyHandle<'_> {
    fn context(&self) -> &Context {
        self.0
    }
}

impl Handle for AnyHandle<'_> {}

/// Stands for any local buffer, for the same reason.
pub struct AnyBuffer<'a, T>(Local<'a>, usize, PhantomData<T>);

impl<T> Readable<T> for AnyBuffer<'_, T> {
    fn readable(&self) -> (Local<'_>, usize) {
        (self.0, self.1 / size_of::<T>())
    }
}

impl<T> Writable<T> for AnyBuffer<'_, T> {
    fn writable(&mut self) -> (Local<'_>, usize) {
        self.readable()
    }
}

impl<T> Single<T> for AnyBuffer<'_, T> {
    fn single(&mut self) -> Local<'_> {
        assert_eq!(self.1, size_of::<T>());
        self.0
    }
}

impl<T> Source<T> for AnyBuffer<'_, T> {}
impl<T> Dest<T> for AnyBuffer<'_, T> {}
impl<T> Slot<T> for AnyBuffer<'_, T> {}
// The memory is the workshop's, which lasts until the job has finished.
impl<T, H> Outlasts<H> for AnyBuffer<'_, T> {}

#[derive(Clone, Copy)]
pub(super) enum Memory<'a> {
    Symmetric(SymSlice<'a, u8>),
    Private(&'a [std::cell::Cell<u8>]),
}

#[derive(Clone, Copy)]
pub(super) enum Argument<'a> {
    Memory(Memory<'a>),
    /// With a shape and strides.
    Array(Memory<'a>, &'a [usize], &'a [usize]),
    Value(u128),
    Values(&'a [u128]),
    Number(usize),
    Numbers(&'a [usize]),
    Cmp(Cmp),
    Skip(Option<&'a [bool]>),
    Signal(Signal),
}

/// Arguments by the names of their parameters. Those that a function lacks are ignored.
pub struct Arguments<'a>(pub(super) &'a [(&'a str, Argument<'a>)]);

macro_rules! take {
    ($arguments:ident[$name:ident]: $pattern:pat => $value:expr) => {
        match $arguments.0.iter().find(|(name, _)| *name == $name).map(|(_, argument)| *argument) {
            Some($pattern) => $value,
            _ => panic!("the matrix passes no such `{}`", $name),
        }
    };
}

fn buffer<T>(memory: Memory<'_>) -> AnyBuffer<'_, T> {
    match memory {
        Memory::Symmetric(view) => {
            AnyBuffer(view.addr.expect_local(view.len()), view.len(), PhantomData)
        }
        Memory::Private(bytes) => {
            AnyBuffer(Local::private(bytes.as_ptr()), bytes.len(), PhantomData)
        }
    }
}

impl<'a> Arguments<'a> {
    pub fn symmetric<T: Pod>(&self, name: &str) -> SymSlice<'a, T> {
        take!(self[name]: Argument::Memory(Memory::Symmetric(view)) => view.cast())
    }

    pub fn symref<T: Pod>(&self, name: &str) -> SymRef<'a, T> {
        self.symmetric(name).at(0)
    }

    pub fn flag(&self, name: &str) -> SymRef<'a, u64> {
        self.symref(name)
    }

    pub fn source<T>(&self, name: &str) -> AnyBuffer<'a, T> {
        take!(self[name]: Argument::Memory(memory) => buffer(memory))
    }

    pub fn dest<T>(&self, name: &str) -> AnyBuffer<'a, T> {
        self.source(name)
    }

    pub fn slot<T>(&self, name: &str) -> AnyBuffer<'a, T> {
        self.source(name)
    }

    pub fn stridedsource<T>(&self, name: &str) -> Strided<'a, AnyBuffer<'a, T>> {
        take!(self[name]: Argument::Array(memory, shape, strides) => Strided::new(buffer(memory), shape, strides))
    }

    pub fn strideddest<T>(&self, name: &str) -> Strided<'a, AnyBuffer<'a, T>> {
        self.stridedsource(name)
    }

    pub fn value<T: Pod>(&self, name: &str) -> T {
        take!(self[name]: Argument::Value(bits) => from_bits(bits))
    }

    pub fn values<T: Pod>(&self, name: &str) -> Vec<T> {
        take!(self[name]: Argument::Values(all) => all.iter().copied().map(from_bits).collect())
    }

    pub fn number(&self, name: &str) -> usize {
        take!(self[name]: Argument::Number(number) => number)
    }

    pub fn numbers(&self, name: &str) -> &'a [usize] {
        take!(self[name]: Argument::Numbers(numbers) => numbers)
    }

    #[expect(clippy::should_implement_trait, reason = "it is named like the other accessors")]
    pub fn cmp(&self, name: &str) -> Cmp {
        take!(self[name]: Argument::Cmp(cmp) => cmp)
    }

    pub fn skip(&self, name: &str) -> Option<&'a [bool]> {
        take!(self[name]: Argument::Skip(skip) => skip)
    }

    pub fn signal(&self, name: &str) -> Signal {
        take!(self[name]: Argument::Signal(signal) => signal)
    }
}

/// Whatever a function returns, as a list of numbers.
pub struct Output(pub(super) Vec<u128>);

impl Output {
    pub fn nothing((): ()) -> Self {
        Self(Vec::new())
    }

    pub fn value<T: Pod>(value: T) -> Self {
        Self(vec![to_bits(value)])
    }

    pub fn values<T: Pod>(values: Vec<T>) -> Self {
        Self(values.into_iter().map(to_bits).collect())
    }

    pub fn truth(truth: bool) -> Self {
        Self(vec![truth.into()])
    }

    pub fn number(number: usize) -> Self {
        Self::value(number)
    }

    pub fn maybenumber(number: Option<usize>) -> Self {
        Self::values(Vec::from_iter(number))
    }

    pub fn numbers(numbers: Vec<usize>) -> Self {
        Self::values(numbers)
    }
}
