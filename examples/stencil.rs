//! Jacobi iteration on a square plate whose top edge is hot. Each PE has a band of rows, and sends
//! its outer rows to its neighbours by put-with-signal. The result equals a serial run's, bit for bit.
//!
//! Arguments: the plate's side, and the number of steps.

#![forbid(unsafe_code)]

mod arguments;

use std::time::Instant;

use symheap::{Cmp, Signal, Sym, World};

/// Some rows of the plate, with one more above and below, and a cold column on each side.
struct Band {
    width: usize,
    rows: usize,
    cells: Vec<f64>,
    next: Vec<f64>,
}

impl Band {
    fn new(side: usize, rows: usize, at_top: bool) -> Self {
        let width = side + 2;
        let mut cells = vec![0.0; (rows + 2) * width];
        cells[..width].fill(if at_top { 100.0 } else { 0.0 });
        Self { width, rows, next: cells.clone(), cells }
    }

    fn row(&mut self, y: usize) -> &mut [f64] {
        &mut self.cells[y * self.width..][..self.width]
    }

    fn inner_rows(&self) -> &[f64] {
        &self.cells[self.width..][..self.rows * self.width]
    }

    fn step(&mut self) {
        let width = self.width;
        for (y, out) in self.next.chunks_mut(width).enumerate().skip(1).take(self.rows) {
            let [above, row, below] = [y - 1, y, y + 1].map(|y| &self.cells[y * width..][..width]);
            for x in 1..width - 1 {
                out[x] = 0.25 * (above[x] + below[x] + row[x - 1] + row[x + 1]);
            }
        }
        std::mem::swap(&mut self.cells, &mut self.next);
    }
}

/// Where rows from one neighbour arrive. That PE can be a step ahead, so there is room for two.
struct Halo {
    rows: Sym<f64>,
    steps: Sym<u64>,
}

impl Halo {
    fn new(world: &World, width: usize) -> symheap::Result<Self> {
        Ok(Self { rows: world.alloc(2 * width)?, steps: world.alloc(1)? })
    }

    fn send(&self, world: &World, step: usize, row: &[f64], pe: usize) {
        let place = self.rows.slice(step % 2 * row.len()..).slice(..row.len());
        world.put_signal(place, row, self.steps.at(0), Signal::Add(1), pe);
    }

    fn receive(&self, world: &World, step: usize, row: &mut [f64]) {
        world.signal_wait_until(self.steps.at(0), Cmp::Gt, step as u64);
        self.rows.slice(step % 2 * row.len()..).slice(..row.len()).read_into(row);
    }
}

fn main() -> symheap::Result<()> {
    let [side, steps] = arguments::sizes([("side", 512), ("steps", 200)]);
    symheap::run(|world| {
        // PEs beyond the number of rows get none.
        let (me, workers) = (world.my_pe(), world.n_pes().min(side));
        let first_row = |pe: usize| pe.min(workers) * side / workers;
        let rows = first_row(me + 1) - first_row(me);
        let (up, down) =
            (me.checked_sub(1).filter(|_| rows > 0), Some(me + 1).filter(|&pe| pe < workers));

        let (from_above, from_below) = (Halo::new(world, side + 2)?, Halo::new(world, side + 2)?);
        let mut band = Band::new(side, rows, me == 0);
        let began = Instant::now();
        for step in 0..steps {
            if let Some(pe) = up {
                from_below.send(world, step, band.row(1), pe);
            }
            if let Some(pe) = down {
                from_above.send(world, step, band.row(rows), pe);
                from_below.receive(world, step, band.row(rows + 1));
            }
            if up.is_some() {
                from_above.receive(world, step, band.row(0));
            }
            band.step();
        }
        let seconds = world.max_reduce_value(began.elapsed().as_secs_f64());

        let plate = world.collect_vec(band.inner_rows());
        if me == 0 {
            let mut serial = Band::new(side, side, true);
            (0..steps).for_each(|_| serial.step());
            assert!(plate == serial.inner_rows(), "the plate differs from a serial run's");
            let pes = world.n_pes();
            println!(
                "{steps} Jacobi steps on {side} x {side} cells took {seconds:.4} s on {pes} PEs, and equal a serial run"
            );
        }
        Ok(())
    })
}
