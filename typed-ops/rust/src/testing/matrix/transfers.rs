//! Cells for puts, gets and accumulates. Each PE works on the next, once from private and once from
//! symmetric memory.

use symheap_spec::{Layout, Operator};

use super::arguments::Argument::{self, Array, Number, Numbers, Value};
use super::bench::{Area, Bench};
use crate::{Cmp, Handle, Signal};

/// One example of a layout.
struct Shape {
    layout: Layout,
    /// The remote and the local index of each element that moves.
    pairs: Vec<(usize, usize)>,
    remote_len: usize,
    local_len: usize,
}

const AXES: [usize; 3] = [2, 3, 2];
const REMOTE_STRIDES: [usize; 3] = [17, 5, 1];
const LOCAL_STRIDES: [usize; 3] = [2, 4, 1];
const INDICES: [usize; 6] = [7, 0, 3, 12, 4, 9];
/// An accumulate adds as often as an index occurs.
const REPEATING_INDICES: [usize; 6] = [7, 0, 3, 12, 3, 9];
const STRIDES: [usize; 2] = [5, 4];
const BLOCK: usize = 3;
const COUNT: usize = 4;

impl Shape {
    fn new(layout: Layout, indices: &[usize]) -> Self {
        let blocks = |block| {
            let pair = move |i: usize| {
                (i / block * STRIDES[0] + i % block, i / block * STRIDES[1] + i % block)
            };
            (0..COUNT * block).map(pair).collect()
        };
        let pairs: Vec<_> = match layout {
            Layout::Contiguous => (0..19).map(|i| (i, i)).collect(),
            Layout::Elements => blocks(1),
            Layout::Blocks => blocks(BLOCK),
            Layout::Indexed => indices.iter().copied().zip(0..).collect(),
            Layout::Strided => {
                let index =
                    |i: usize| [i / (AXES[1] * AXES[2]), i / AXES[2] % AXES[1], i % AXES[2]];
                let offset = |i, strides: [usize; 3]| {
                    index(i).iter().zip(strides).map(|(i, stride)| i * stride).sum()
                };
                (0..AXES.iter().product())
                    .map(|i| (offset(i, REMOTE_STRIDES), offset(i, LOCAL_STRIDES)))
                    .collect()
            }
        };
        let len = |side: fn(&(usize, usize)) -> usize| {
            pairs.iter().map(side).max().map_or(0, |last| last + 1)
        };
        Self { layout, remote_len: len(|pair| pair.0), local_len: len(|pair| pair.1), pairs }
    }

    fn call(
        &self,
        bench: &Bench,
        outward: bool,
        [remote, local]: [Area; 2],
        scale: u128,
        pe: usize,
    ) {
        let local = match self.layout {
            Layout::Strided => Array(local.memory(), &AXES, &LOCAL_STRIDES),
            _ => local.all(),
        };
        let indices: Vec<_> = self.pairs.iter().map(|pair| pair.0).collect();
        let (dest, source) = if outward { (0, 1) } else { (1, 0) };
        bench.call(&[
            ("dest", [remote.all(), local][dest]),
            ("source", [remote.all(), local][source]),
            ("dest_stride", Number(STRIDES[dest])),
            ("source_stride", Number(STRIDES[source])),
            ("dest_strides", Numbers(&REMOTE_STRIDES)),
            ("source_strides", Numbers(&REMOTE_STRIDES)),
            ("block_len", Number(BLOCK)),
            ("count", Number(COUNT)),
            ("indices", Numbers(&indices)),
            ("scale", Value(scale)),
            ("pe", Number(pe)),
        ]);
    }

    fn remote(&self, bench: &Bench, pe: usize) -> Vec<u128> {
        bench.model.wild(2 * pe, self.remote_len)
    }

    fn local(&self, bench: &Bench, pe: usize) -> Vec<u128> {
        bench.model.wild(2 * pe + 5, self.local_len)
    }

    /// A remote and a local area for each kind of local memory, ready on all PEs.
    fn areas<'a>(&self, bench: &Bench<'a>, remote: &[u128], local: &[u128]) -> [[Area<'a>; 2]; 2] {
        let areas =
            [false, true].map(|symmetric| [bench.area(true, remote), bench.area(symmetric, local)]);
        bench.handle.sync();
        areas
    }
}

/// A quiet of the cell's own handle must be enough.
fn complete(bench: &Bench) {
    bench.handle.quiet();
    bench.handle.sync();
}

pub(super) fn put(bench: &Bench, layout: Layout) {
    let shape = Shape::new(layout, &INDICES);
    let (mut expected, mine) = (shape.remote(bench, bench.me), shape.local(bench, bench.me));
    let areas = shape.areas(bench, &expected, &mine);
    areas.iter().for_each(|&areas| shape.call(bench, true, areas, 0, bench.next()));
    complete(bench);

    let theirs = shape.local(bench, bench.previous());
    shape.pairs.iter().for_each(|&(remote, local)| expected[remote] = theirs[local]);
    for [remote, local] in areas {
        bench.expect_bits("the destination", remote, &expected);
        bench.expect_bits("the source", local, &mine);
    }
}

pub(super) fn get(bench: &Bench, layout: Layout) {
    let shape = Shape::new(layout, &REPEATING_INDICES);
    let (mine, mut expected) = (shape.remote(bench, bench.me), shape.local(bench, bench.me));
    let areas = shape.areas(bench, &mine, &expected);
    let theirs = shape.remote(bench, bench.next());
    shape.pairs.iter().for_each(|&(remote, local)| expected[local] = theirs[remote]);
    for [remote, local] in areas {
        shape.call(bench, false, [remote, local], 0, bench.next());
        if bench.cell.form == symheap_spec::Form::Nonblocking {
            bench.handle.quiet();
        }
        bench.expect_bits("the destination", local, &expected);
        bench.expect_bits("the source", remote, &mine);
    }
}

/// First any values, each PE into the next. Then all PEs at once into PE 0, with values whose sum
/// does not depend on the order.
pub(super) fn accumulate(bench: &Bench, layout: Layout) {
    let (shape, model) = (Shape::new(layout, &REPEATING_INDICES), &bench.model);
    let add = |sum: &mut [u128], scale, addends: &[u128]| {
        for &(remote, local) in &shape.pairs {
            sum[remote] = model.combine(
                Operator::Sum,
                sum[remote],
                model.combine(Operator::Product, scale, addends[local]),
            );
        }
    };
    let same = |a, b| model.canonical(a, false) == model.canonical(b, false);
    let ones = vec![model.number(1.0); shape.local_len];
    let contended = [bench.area(true, &vec![0; shape.remote_len]), bench.area(false, &ones)];
    // The sums stay below 256, which even a bfloat16 counts exactly.
    let rounds = if bench.is_slow() { 1 } else { 60 / bench.n };

    let (mut expected, scale) = (shape.remote(bench, bench.me), model.number(-3.0));
    let areas = shape.areas(bench, &expected, &shape.local(bench, bench.me));
    (0..rounds).for_each(|_| shape.call(bench, true, contended, model.number(2.0), 0));
    areas.iter().for_each(|&areas| shape.call(bench, true, areas, scale, bench.next()));
    complete(bench);

    add(&mut expected, scale, &shape.local(bench, bench.previous()));
    for [remote, _] in areas {
        bench.expect_numbers(
            "the destination",
            &bench.read("the destination", remote),
            &expected,
            same,
        );
    }
    let mut total = vec![0; shape.remote_len];
    (0..if bench.me == 0 { rounds * bench.n } else { 0 })
        .for_each(|_| add(&mut total, model.number(2.0), &ones));
    bench.expect_numbers(
        "the contended sum",
        &bench.read("the contended sum", contended[0]),
        &total,
        same,
    );
}

/// Every second element is stored, so that too wide a store shows.
pub(super) fn store(bench: &Bench) {
    let len = 2 * bench.model.telling.len();
    let mut expected = bench.model.wild(bench.me + 1, len);
    let area = bench.area(true, &expected);
    bench.handle.sync();
    for (index, value) in bench.model.wild(bench.me + 4, len).into_iter().enumerate().step_by(2) {
        bench.call(&[
            ("dest", area.at(index)),
            ("value", Value(value)),
            ("pe", Number(bench.next())),
        ]);
    }
    complete(bench);
    for (index, value) in
        bench.model.wild(bench.previous() + 4, len).into_iter().enumerate().step_by(2)
    {
        expected[index] = value;
    }
    bench.expect_bits("the destination", area, &expected);
}

pub(super) fn load(bench: &Bench) {
    let len = 2 * bench.model.telling.len();
    let area = bench.area(true, &bench.model.wild(bench.me, len));
    bench.handle.sync();
    let load = |index| bench.call(&[("source", area.at(index)), ("pe", Number(bench.next()))]);
    bench.expect(
        "the result",
        &(0..len).flat_map(load).collect(),
        &bench.model.wild(bench.next(), len),
    );
}

/// The receiver relies on the signal alone.
pub(super) fn put_signal(bench: &Bench) {
    const BEFORE: u64 = u64::MAX - 2;
    let (len, data) = (19, |pe: usize| bench.model.wild(pe + 3, 19));
    let cases =
        [(false, Signal::Set(1 << 40), 1 << 40), (true, Signal::Add(7), BEFORE.wrapping_add(7))];
    let cases = cases.map(|(symmetric, signal, after)| {
        let (dest, flag) =
            (bench.area(true, &bench.model.wild(0, len)), bench.area_of(8, true, &[BEFORE.into()]));
        (dest, bench.area(symmetric, &data(bench.me)), flag, signal, after)
    });
    bench.handle.sync();
    for (dest, source, flag, signal, after) in cases {
        let (signal, pe) = (Argument::Signal(signal), Number(bench.next()));
        bench.call(&[
            ("dest", dest.all()),
            ("source", source.all()),
            ("flag", flag.all()),
            ("signal", signal),
            ("pe", pe),
        ]);
        bench.handle.signal_wait_until(flag.view().cast::<u64>().at(0), Cmp::Ne, BEFORE);
        bench.expect_bits("the destination", dest, &data(bench.previous()));
        bench.expect_bits("the flag", flag, &[after.into()]);
    }
    bench.handle.quiet();
}
