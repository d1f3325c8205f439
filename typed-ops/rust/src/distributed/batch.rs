//! Operations on many elements of a [`DistArray`] at once. Each generated method is one call to this file.

use bytemuck::Pod;
use symheap_core::base::scalar::{Kind, Operator};
use symheap_core::memory::{AtomicOp, Completion, highest};

use super::DistArray;
use super::array::{CACHED, LEAD};
use super::exchange::fill;
use crate::SymSlice;
use crate::buffer::sealed::{Readable, Single};
use crate::class::Element;
use crate::handle::sealed::Sealed;
use crate::operations::transfers::Sides;
use crate::operations::{Call, atomics, from_bits, scalar, to_bits, transfers};

/// Indices that are sorted by PE at a time, few enough to stay in the cache.
const CHUNK: usize = 1 << 16;

/// Elements of a private copy that go to their PE at a time.
const FLUSHED: usize = 2048;

mod sealed {
    pub(crate) trait Each<T> {
        /// The operands, and whether the first is for all indices.
        fn each(&self) -> (&[T], bool);
    }
}
pub(crate) use sealed::Each;

/// An operand of a batch: one value for all indices, or a borrowed slice, array or vector with one for each.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is no operand for elements of type `{T}`",
    note = "pass a `{T}`, or a `&[{T}]` with one for each index"
)]
pub trait Operands<T>: Each<T> {}

impl<T: Pod> Each<T> for T {
    fn each(&self) -> (&[T], bool) {
        (std::slice::from_ref(self), true)
    }
}

impl<T: Pod> Operands<T> for T {}

macro_rules! lists {
    ($($ty:ty $(, $len:ident)?;)*) => {$(
        impl<T: Pod $(, const $len: usize)?> Each<T> for &$ty {
            fn each(&self) -> (&[T], bool) {
                (&self[..], false)
            }
        }

        impl<T: Pod $(, const $len: usize)?> Operands<T> for &$ty {}
    )*};
}

lists! {
    [T];
    [T; N], N;
    Vec<T>;
}

/// The operand that changes nothing, if operands can be combined first with the same result. With floats they cannot.
#[inline(always)]
fn identity<T: Element>(operator: Operator) -> Option<T> {
    let (ones, top) = (u128::MAX, 1_u128 << (8 * size_of::<T>() - 1));
    let least = match T::KIND {
        Kind::Unsigned => 0,
        Kind::Signed => top,
        _ => return None,
    };
    Some(from_bits(match operator {
        Operator::And => ones,
        Operator::Max => least,
        Operator::Min => !least,
        _ => 0,
    }))
}

/// An operand's name, its values, and whether the first is for all indices.
type NamedOperands<'a, T> = (&'static str, (&'a [T], bool));

impl<T: Pod> DistArray<T> {
    symheap_macros::array_methods!();

    /// The call for a batch of `len` indices, whose `operands` are checked.
    #[track_caller]
    fn call(&self, name: &'static str, len: usize, operands: &[NamedOperands<T>]) -> Call<'_> {
        let call = Call {
            context: self.team.context(),
            name,
            completion: Completion::Blocking,
            stream: None,
        };
        for (name, (values, _)) in operands.iter().filter(|(_, (_, is_shared))| !is_shared) {
            call.expect_len(name, values.len(), len);
        }
        call
    }

    /// [`Self::call`], which checks the indices too, so that a refused batch has changed nothing.
    #[track_caller]
    fn begin(
        &self,
        name: &'static str,
        indices: &[usize],
        operands: &[NamedOperands<T>],
    ) -> Call<'_> {
        if let Some(index) = highest(indices).filter(|&index| index >= self.len()) {
            self.out_of_range(index);
        }
        self.call(name, indices.len(), operands)
    }

    /// Applies `op` at each index in turn. With `fetches` it gives the old values, and is complete.
    #[inline(always)]
    #[track_caller]
    fn atomic_each<const N: usize>(
        &self,
        (name, op, fetches): (&'static str, AtomicOp, bool),
        indices: &[usize],
        operands: [NamedOperands<T>; N],
    ) -> Vec<T>
    where
        T: Element,
    {
        if let (AtomicOp::Combine(operator), false, &[operand]) = (op, fetches, &operands[..]) {
            match identity::<T>(operator).filter(|_| self.is_dense(indices)) {
                Some(identity) => {
                    self.combine_privately((name, operator, identity), indices, operand)
                }
                None => self.send_each(
                    name,
                    |to, pe| Sides::combine(to, operator, pe),
                    indices,
                    operand,
                ),
            }
            return Vec::new();
        }
        let call = self.begin(name, indices, &operands);
        let mut olds: Vec<T> = bytemuck::zeroed_vec(if fetches { indices.len() } else { 0 });
        // It completes the fetches before `olds` goes, also in a panic.
        let scope = fetches.then(|| self.team.begin_scope());
        for (at, &index) in indices.iter().enumerate() {
            // Nothing overlaps with a locked instruction, not even the next one's cache miss.
            if let Some(&ahead) = indices.get(at + LEAD) {
                let (element, pe) = self.at(ahead);
                call.context.prefetch(element.addr, pe);
            }
            let values =
                operands.map(|(_, (values, is_shared))| values[if is_shared { 0 } else { at }]);
            let ((target, pe), atomic) = (self.at(index), atomics::atomic(op, values));
            match olds.get_mut(at) {
                Some(mut old) => atomics::fetch_into(call, old.single(), target, atomic, pe),
                None => atomics::update(call, target, atomic, pe),
            }
        }
        if let Some(scope) = scope {
            scope.end();
        }
        olds
    }

    /// Whether a batch has so many indices that it pays to work on a private copy of the whole array.
    fn is_dense(&self, indices: &[usize]) -> bool {
        indices.len() / 2 >= self.len().max(LEAD)
    }

    /// Combines the operands for each element privately, and then applies one atomic to it.
    #[inline(always)]
    #[track_caller]
    fn combine_privately(
        &self,
        (name, operator, identity): (&'static str, Operator, T),
        indices: &[usize],
        operand @ (_, (values, is_shared)): NamedOperands<T>,
    ) where
        T: Element,
    {
        let call = self.call(name, indices.len(), &[operand]);
        let combine = |operator, a, b| from_bits::<T>(scalar::<T>().combine(operator, a, b));
        // To count takes less cache than to add, where one value is added everywhere.
        let counts_only =
            is_shared && operator == Operator::Sum && u32::try_from(indices.len()).is_ok();
        let (mut counts, mut combined) = (Vec::new(), Vec::new());
        if counts_only {
            counts = vec![0_u32; self.len()];
            for &index in indices {
                let Some(count) = counts.get_mut(index) else { self.out_of_range(index) };
                *count += 1;
            }
        } else {
            combined = vec![identity; self.len()];
            for (at, &index) in indices.iter().enumerate() {
                let Some(so_far) = combined.get_mut(index) else { self.out_of_range(index) };
                *so_far = combine(
                    operator,
                    to_bits(*so_far),
                    to_bits(values[if is_shared { 0 } else { at }]),
                );
            }
        }
        let operand_for = |index: usize| match counts_only {
            true => combine(Operator::Product, to_bits(values[0]), counts[index].into()),
            false => combined[index],
        };
        let (mut offsets, mut values) = ([0; FLUSHED], vec![identity; FLUSHED]);
        for pe in self.in_turn() {
            let part = self.block.view_on(pe);
            for first in (0..part.len()).step_by(FLUSHED) {
                let mut len = 0;
                for offset in first..part.len().min(first + FLUSHED) {
                    (offsets[len], values[len]) =
                        (offset, operand_for(self.layout.index(pe, offset)));
                    len += usize::from(to_bits(values[len]) != to_bits(identity));
                }
                let sides = Sides::combine(part, operator, pe);
                transfers::indexed(call, sides, (&values[..len]).readable(), &offsets[..len]);
            }
        }
    }

    /// The PEs from the next one on, so that they do not all turn to the same at once.
    fn in_turn(&self) -> impl Iterator<Item = usize> {
        let next = self.team.my_pe() + 1;
        (next..self.team.n_pes()).chain(0..next)
    }

    #[track_caller]
    fn get_each(&self, indices: &[usize]) -> Vec<T> {
        let mut elements = bytemuck::zeroed_vec(indices.len());
        self.get_batch_into(&mut elements, indices);
        elements
    }

    /// [`get_batch`](Self::get_batch) into `dest`, which must have an element for each index.
    #[track_caller]
    pub fn get_batch_into(&self, dest: &mut [T], indices: &[usize]) {
        let call = self.call("get_batch", 0, &[]);
        call.expect_len("`dest`", dest.len(), indices.len());
        // The checker must not see reads of elements that the program has not asked for.
        if self.is_dense(indices) && !self.is_checked() {
            let all = self.get_range(..);
            for (to, &index) in dest.iter_mut().zip(indices) {
                let Some(element) = all.get(index) else { self.out_of_range(index) };
                *to = *element;
            }
        } else if call.context.team().is_on_one_node() && call.job().instruments().is_none() {
            self.get_on_node(call, dest, indices);
        } else {
            self.get_by_pe(dest, indices);
        }
    }

    #[track_caller]
    fn get_on_node(&self, call: Call, dest: &mut [T], indices: &[usize]) {
        let (layout, all) = (self.layout, self.block.view_on(0));
        let is_far = self.len() * size_of::<T>() > 16 * CACHED;
        for (at, (to, &index)) in dest.iter_mut().zip(indices).enumerate() {
            if is_far && let Some(&ahead) = indices.get(at + LEAD) {
                let (pe, offset) = layout.locate(ahead);
                call.context.prefetch(all.addr.skip(offset.wrapping_mul(size_of::<T>())), pe);
            }
            if index >= layout.len {
                self.out_of_range(index);
            }
            let (pe, offset) = layout.locate(index);
            *to = transfers::load(call, all.at(offset), pe);
        }
    }

    /// One gather from each PE, for where a single get costs more than a load.
    #[track_caller]
    fn get_by_pe(&self, dest: &mut [T], indices: &[usize]) {
        self.begin("get_batch", indices, &[]);
        let (mut offsets, mut values, mut owners) = (self.buckets(), self.buckets(), Vec::new());
        // The checker has to tell each chunk's reads from the others', so it is spared many.
        let chunk = if self.is_checked() { 32 * CHUNK } else { CHUNK };
        for (dest, indices) in dest.chunks_mut(chunk).zip(indices.chunks(chunk)) {
            owners.clear();
            let located = indices.iter().map(|&index| self.layout.locate(index));
            _ = fill(&mut offsets, &mut located.inspect(|it| owners.push(it.0 as u32)), chunk);
            let scope = self.team.begin_scope();
            // This PE's own come last, while the others' are under way.
            let (early, late) = values.split_at_mut(self.team.my_pe() + 1);
            for (pe, values) in self.in_turn().zip(late.iter_mut().chain(early)) {
                values.resize(offsets[pe].len(), T::zeroed());
                scope.gather_nbi(values, self.block.view_on(pe), &offsets[pe], pe);
            }
            scope.end();
            let mut next: Vec<_> = values.iter().map(|values| values.iter()).collect();
            for (element, &pe) in dest.iter_mut().zip(&owners) {
                *element = *next[pe as usize].next().expect("it was asked for");
            }
            offsets.iter_mut().for_each(Vec::clear);
        }
    }

    /// Sorts the operands by PE, and gives each PE its own in one indexed transfer with those `sides`.
    #[track_caller]
    fn send_each<'a>(
        &'a self,
        name: &'static str,
        sides: impl Fn(SymSlice<'a, T>, usize) -> Sides<'a>,
        indices: &[usize],
        operand @ (_, (source, is_shared)): NamedOperands<T>,
    ) {
        let call = self.begin(name, indices, &[operand]);
        let (mut offsets, mut values) = (self.buckets(), self.buckets());
        for first in (0..indices.len()).step_by(CHUNK) {
            let located = || indices[first..].iter().map(|&index| self.layout.locate(index));
            _ = fill(&mut offsets, &mut located(), CHUNK);
            if !is_shared {
                let mut by_owner = located().zip(&source[first..]).map(|((pe, _), &it)| (pe, it));
                _ = fill(&mut values, &mut by_owner, CHUNK);
            }
            for pe in self.in_turn() {
                values[pe].resize(offsets[pe].len(), source[0]);
                transfers::indexed(
                    call,
                    sides(self.block.view_on(pe), pe),
                    (&values[pe]).readable(),
                    &offsets[pe],
                );
                offsets[pe].clear();
                values[pe].clear();
            }
            // Of two puts to one index, the later must come later. Atomics reach a PE in order anyway.
            if first + CHUNK < indices.len() && sides(self.local(), 0).is_put() {
                self.team.fence();
            }
        }
    }

    fn is_checked(&self) -> bool {
        self.team.context().job().instruments().is_some_and(|it| it.checks())
    }

    fn buckets<B: Clone>(&self) -> Vec<Vec<B>> {
        vec![Vec::new(); self.team.n_pes()]
    }
}
