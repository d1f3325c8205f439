//! Cells for atomic operations.

use symheap_spec::{Atomic, AtomicOperator, Form, Operand, Operator};

use super::arguments::Argument::{Number, Value};
use super::bench::{Area, Bench};
use super::model::scramble;
use crate::Handle;

struct Check<'a> {
    bench: &'a Bench<'a>,
    atomic: &'a Atomic,
}

pub(super) fn check(bench: &Bench, atomic: &Atomic) {
    let check = Check { bench, atomic };
    check.on_telling_values();
    check.under_contention();
}

impl Check<'_> {
    /// Applies the operation to `target` on `pe`. Gives the old value if the form returns it.
    fn call(
        &self,
        target: Area,
        index: usize,
        old: Area,
        [expected, value]: [u128; 2],
        pe: usize,
    ) -> Option<u128> {
        let mut arguments =
            vec![("target", target.at(index)), ("old", old.at(index)), ("pe", Number(pe))];
        for (operand, bits) in self.atomic.operands.iter().rev().zip([value, expected]) {
            if let Operand::Parameter(name) = operand {
                arguments.push((name, Value(bits)));
            }
        }
        self.bench.call(&arguments).pop()
    }

    /// What becomes of `word`.
    fn apply(&self, word: u128, mut operands: [u128; 2]) -> u128 {
        let model = &self.bench.model;
        for (operand, bits) in self.atomic.operands.iter().rev().zip(operands.iter_mut().rev()) {
            if let Operand::Constant(constant) = operand {
                *bits = model.number((*constant).into());
            }
        }
        let [expected, value] = operands;
        match self.atomic.operator {
            AtomicOperator::None => word,
            AtomicOperator::CompareSwap if word != expected => word,
            AtomicOperator::Replace | AtomicOperator::CompareSwap => value,
            AtomicOperator::Combine(operator) => model.combine(operator, word, value),
        }
    }

    /// Each PE updates the next one's words, once each.
    fn on_telling_values(&self) {
        let Self { bench, atomic } = *self;
        let (model, telling) = (&bench.model, &bench.model.telling);
        let len = telling.len() * if bench.is_slow() { 1 } else { 3 };
        let words =
            |pe: usize| Vec::from_iter((0..len).map(|index| telling[(index + pe) % telling.len()]));
        // A compare fails by the highest bit alone, by the lowest alone, or succeeds.
        let operands = |word: u128, index: usize| {
            let value = telling[(3 * index + index / telling.len() + 1) % telling.len()];
            [word ^ [0, model.top_bit(), 1][index % 3], value]
        };
        let target = bench.area(true, &words(bench.me));
        let olds = bench.area(bench.cell.on_context, &vec![0; len]);
        bench.handle.sync();

        let theirs = words(bench.next());
        let call = |index: usize| {
            self.call(target, index, olds, operands(theirs[index], index), bench.next())
        };
        let returned: Vec<_> = (0..len).filter_map(call).collect();
        bench.handle.quiet();
        if atomic.fetch && bench.cell.form == Form::Nonblocking {
            bench.expect_bits("the old values", olds, &theirs);
        } else if atomic.fetch {
            bench.expect("the old values", &returned, &theirs);
        }
        bench.handle.sync();

        let expected: Vec<_> = words(bench.me)
            .iter()
            .zip(0..)
            .map(|(&word, index)| self.apply(word, operands(word, index)))
            .collect();
        let is_sum = atomic.operator == AtomicOperator::Combine(Operator::Sum);
        let same =
            |a, b| a == b || is_sum && model.canonical(a, false) == model.canonical(b, false);
        bench.expect_numbers("the target", &bench.read("the target", target), &expected, same);
    }

    /// All PEs update one word of PE 0.
    fn under_contention(&self) {
        let Self { bench, atomic } = *self;
        let model = &bench.model;
        // Counts stay below 256 where a type could not tell larger ones apart.
        let rounds = if bench.is_slow() {
            2
        } else if model.size < 4 {
            120 / bench.n + 1
        } else {
            200
        };
        let value = |pe: usize, round: usize| match atomic.operator {
            AtomicOperator::Combine(Operator::Sum) => model.number(1.0),
            _ => model.number(((round * bench.n + pe) % 127) as f64 + 1.0),
        };
        let first = model.number(3.0);
        let (target, old) = (bench.area(true, &[first]), bench.area(false, &[0]));
        bench.handle.sync();

        // If the updates are atomic, the values that they replace, with the last, are the values that
        // they store, with the first. Sums of hashes compare those two bags.
        let hash = |bits| (scramble(bits) >> 64) as u64;
        let (mut balance, mut seen) = (0_u64, first);
        for round in 0..rounds {
            let operands = [seen, value(bench.me, round)];
            let mut replaced = self.call(target, 0, old, operands, 0);
            if bench.cell.form == Form::Nonblocking {
                bench.handle.quiet();
                replaced = bench.read("the old value", old).pop();
            }
            if let Some(replaced) = replaced {
                seen = self.apply(replaced, operands);
                balance = balance.wrapping_add(hash(seen)).wrapping_sub(hash(replaced));
            }
        }
        bench.handle.quiet();
        let balance = bench.handle.sum_reduce_value(balance);
        if bench.me != 0 {
            return;
        }

        let last = bench.read("the contended word", target)[0];
        let every_update =
            (0..bench.n).flat_map(|pe| (0..rounds).map(move |round| value(pe, round)));
        if atomic.fetch {
            bench.expect(
                "the hash of the updates that were lost",
                &balance.wrapping_add(hash(first)),
                &hash(last),
            );
        } else if let AtomicOperator::Combine(_) | AtomicOperator::None = atomic.operator {
            bench.expect(
                "the contended word",
                &last,
                &every_update.fold(first, |word, value| self.apply(word, [0, value])),
            );
        } else if !every_update.into_iter().any(|value| self.apply(first, [first, value]) == last) {
            bench.fail(format!("the contended word is {last:x}, which nobody stored"));
        }
    }
}
