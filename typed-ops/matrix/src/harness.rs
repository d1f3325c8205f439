//! What one cell's check works with: guarded areas of memory, the cell's function, and a place for
//! its failure.
//!
//! A failed expectation is only noted, so that the PEs stay in step and the other cells still run.

use std::cell::{self, OnceCell};
use std::fmt::Debug;

use symheap_spec::{Form, Primitive};

use crate::model::Model;
use crate::{
    Allocation, AnyArgument, Cell, FrontEnd, Invoke, Span, atomics, batches, collectives,
    transfers, waits,
};

/// Elements on each side of an area. An odd number, so that areas are aligned to their type only.
const GUARD: usize = 3;

/// Collective. Checks `cell`, and gives this PE's first failure.
pub fn check<R>(cell: &Cell<R>, front_end: &dyn FrontEnd, invoke: Invoke) -> Option<String> {
    let primitive = &cell.operation.primitive;
    let is_wide_atomic = cell.ty.size > 8 && matches!(primitive, Primitive::Atomic(_));
    let symmetric = if is_wide_atomic { Allocation::Host } else { Allocation::Symmetric };
    let harness = &Harness {
        form: cell.form,
        on_context: cell.on_context,
        model: Model::new(cell.ty),
        front_end,
        me: front_end.my_pe(),
        n: front_end.n_pes(),
        invoke,
        symmetric,
        // A GPU's collectives need the same allocation on every PE.
        private: if cell.on_gpu && primitive.is_collective() {
            symmetric
        } else {
            Allocation::Private
        },
        used: cell::Cell::new(0),
        areas: cell::Cell::new(0),
        failure: OnceCell::new(),
    };
    match primitive {
        _ if cell.is_batch => batches::check(harness, primitive),
        Primitive::Put(layout) => transfers::put(harness, *layout),
        Primitive::Get(layout) => transfers::get(harness, *layout),
        Primitive::Accumulate(layout) => transfers::accumulate(harness, *layout),
        Primitive::Store => transfers::store(harness),
        Primitive::Load => transfers::load(harness),
        Primitive::PutSignal => transfers::put_signal(harness),
        Primitive::Atomic(atomic) => atomics::check(harness, atomic),
        Primitive::Peek => waits::peek(harness),
        &Primitive::Watch { blocks, goal, vector } => {
            waits::WaitCheck { blocks, goal, vector }.check(harness)
        }
        collective => collectives::check(harness, collective),
    }
    harness.failure.get().cloned()
}

pub(super) struct Harness<'a> {
    pub(super) form: Form,
    pub(super) on_context: bool,
    pub(super) model: Model,
    pub(super) front_end: &'a dyn FrontEnd,
    pub(super) me: usize,
    pub(super) n: usize,
    invoke: Invoke<'a>,
    /// Where symmetric areas lie, and where the others do.
    symmetric: Allocation,
    private: Allocation,
    /// The bytes that the areas so far take up, and their number.
    used: cell::Cell<usize>,
    areas: cell::Cell<usize>,
    failure: OnceCell<String>,
}

/// Elements between guards, which show a write past either end.
#[derive(Clone, Copy)]
pub(super) struct Area {
    with_guards: Span,
    guard: u8,
    size: usize,
    len: usize,
}

impl Area {
    pub(super) fn part(self, first: usize, count: usize) -> Span {
        let start = self.with_guards.start + (GUARD + first) * self.size;
        Span { start, len: count * self.size, ..self.with_guards }
    }

    pub(super) fn span(self) -> Span {
        self.part(0, self.len)
    }

    pub(super) fn all<'a>(self) -> AnyArgument<'a> {
        AnyArgument::Memory(self.span())
    }

    pub(super) fn at<'a>(self, index: usize) -> AnyArgument<'a> {
        AnyArgument::Memory(self.part(index, 1))
    }
}

impl Harness<'_> {
    pub(super) fn next(&self) -> usize {
        (self.me + 1) % self.n
    }

    pub(super) fn previous(&self) -> usize {
        (self.me + self.n - 1) % self.n
    }

    /// Every PE must make areas of the same lengths in the same order, symmetric or not.
    pub(super) fn area(&self, symmetric: bool, elements: &[u128]) -> Area {
        self.area_of(self.model.size, symmetric, elements)
    }

    pub(super) fn area_of(&self, size: usize, symmetric: bool, elements: &[u128]) -> Area {
        // Guards differ by area and PE, so that a copy that runs over changes them.
        let number = self.areas.replace(self.areas.get() + 1);
        let guard = (0x81 + number % 16 * 7 + self.me % 7) as u8;
        let mut bytes = vec![guard; (elements.len() + 2 * GUARD) * size];
        for (place, element) in bytes[GUARD * size..].chunks_mut(size).zip(elements) {
            place.copy_from_slice(&element.to_le_bytes()[..size]);
        }
        let start = self.used.replace((self.used.get() + bytes.len()).next_multiple_of(16));
        let allocation = if symmetric { self.symmetric } else { self.private };
        let with_guards = Span { allocation, start, len: bytes.len() };
        self.front_end.write(with_guards, &bytes);
        Area { with_guards, guard, size, len: elements.len() }
    }

    /// The elements of `area`. Its guards are checked too.
    pub(super) fn read(&self, what: &str, area: Area) -> Vec<u128> {
        let bytes = self.front_end.read(area.with_guards);
        let (before, rest) = bytes.split_at(GUARD * area.size);
        let (elements, after) = rest.split_at(area.len * area.size);
        if before.iter().chain(after).any(|&byte| byte != area.guard) {
            self.fail(format!("the guards of {what} are now {before:x?} and {after:x?}"));
        }
        let element = |chunk: &[u8]| {
            let mut bits = [0; 16];
            bits[..chunk.len()].copy_from_slice(chunk);
            u128::from_le_bytes(bits)
        };
        elements.chunks(area.size).map(element).collect()
    }

    pub(super) fn call(&self, arguments: &[(&str, AnyArgument)]) -> Vec<u128> {
        (self.invoke)(arguments)
    }

    /// Expects exactly these bits.
    pub(super) fn expect_bits(&self, what: &str, area: Area, expected: &[u128]) {
        self.expect(what, &self.read(what, area)[..], expected);
    }

    /// Expects results of arithmetic.
    pub(super) fn expect_numbers(
        &self,
        what: &str,
        found: &[u128],
        expected: &[u128],
        same: impl Fn(u128, u128) -> bool,
    ) {
        if found.len() != expected.len() || found.iter().zip(expected).any(|(&a, &b)| !same(a, b)) {
            self.expect(what, found, expected);
        }
    }

    pub(super) fn expect<T: Debug + PartialEq + ?Sized>(
        &self,
        what: &str,
        found: &T,
        expected: &T,
    ) {
        if found != expected {
            self.fail(format!("{what} is {found:x?}, and should be {expected:x?}"));
        }
    }

    pub(super) fn fail(&self, failure: String) {
        _ = self.failure.set(failure);
    }
}
