//! Jacobi iteration on the GPU, on a square plate whose top edge is hot. Each PE has a band of rows.
//! Its kernels and its halo exchange are all enqueued on one stream, and the host waits just once,
//! at the end. The result equals a serial run's on the processor, bit for bit.
//!
//! Arguments: the plate's side, and the number of steps. It needs feature `cuda` or `hip`.

mod arguments;

use std::time::Instant;

use symheap::gpu::Launch;
use symheap::{Builder, Cmp, HeapKind, Signal};

const SOURCE: &str = r#"
    extern "C" __global__ void relax(double *out, const double *in, size_t width, size_t rows) {
        size_t cell = size_t(blockIdx.x) * blockDim.x + threadIdx.x, at = width + cell, x = cell % width;
        if (cell < rows * width && x > 0 && x < width - 1)
            out[at] = 0.25 * (in[at - width] + in[at + width] + in[at - 1] + in[at + 1]);
    }"#;

/// `rows` rows of the plate, with one more above and below, and a cold column on each side.
fn band(width: usize, rows: usize, at_top: bool) -> Vec<f64> {
    let mut cells = vec![0.0; (rows + 2) * width];
    cells[..width].fill(if at_top { 100.0 } else { 0.0 });
    cells
}

fn serial(side: usize, steps: usize) -> Vec<f64> {
    let width = side + 2;
    let (mut cells, mut next) = (band(width, side, true), band(width, side, true));
    for _ in 0..steps {
        for at in (1..=side).flat_map(|y| y * width + 1..=y * width + side) {
            next[at] =
                0.25 * (cells[at - width] + cells[at + width] + cells[at - 1] + cells[at + 1]);
        }
        std::mem::swap(&mut cells, &mut next);
    }
    cells[width..][..side * width].to_vec()
}

fn main() -> symheap::Result<()> {
    let [side, steps] = arguments::sizes([("side", 256), ("steps", 300)]);
    Builder::new().heap(HeapKind::Device).run(|world| {
        // PEs beyond the number of rows get none.
        let (me, workers, width) = (world.my_pe(), world.n_pes().min(side), side + 2);
        let rows_of = |pe: usize| (pe + 1).min(workers) * side / workers - pe.min(workers) * side / workers;
        let (rows, row) = (rows_of(me), |y: usize| y * width..(y + 1) * width);
        let (up, down) = (me.checked_sub(1).filter(|_| rows > 0), Some(me + 1).filter(|&pe| pe < workers));

        let gpu = world.gpu()?;
        let (relax, stream) = (gpu.compile(SOURCE)?.kernel("relax")?, gpu.stream()?);
        let first = band(width, side.div_ceil(workers), me == 0);
        let grids = [world.alloc_from(&first)?, world.alloc_from(&first)?];
        let (from_above, from_below) = (world.alloc::<u64>(1)?, world.alloc::<u64>(1)?);
        let launch = Launch::new((rows * width).div_ceil(256).max(1).try_into()?, 256);

        // A neighbour can be one step ahead, and then writes the halo of the other grid.
        let began = Instant::now();
        for step in 1..=steps as u64 {
            let (new, old) = (&grids[step as usize % 2], &grids[1 - step as usize % 2]);
            // SAFETY: the kernel takes two grids of `rows` rows and their halos.
            unsafe { stream.launch(&relax, launch, &[new, old, &width, &rows])? };
            if let Some(pe) = up {
                let halo = new.slice(row(rows_of(pe) + 1));
                stream.put_signal(halo, new.slice(row(1)), from_below.at(0), Signal::Set(step), pe);
            }
            if let Some(pe) = down {
                stream.put_signal(new.slice(row(0)), new.slice(row(rows)), from_above.at(0), Signal::Set(step), pe);
                stream.signal_wait_until(from_below.at(0), Cmp::Ge, step);
            }
            if up.is_some() {
                stream.signal_wait_until(from_above.at(0), Cmp::Ge, step);
            }
        }
        stream.synchronize()?;
        let seconds = world.max_reduce_value(began.elapsed().as_secs_f64());

        let plate = world.collect_vec(grids[steps % 2].slice(width..(rows + 1) * width));
        if me == 0 {
            assert!(plate == serial(side, steps), "the plate differs from a serial run's");
            let pes = world.n_pes();
            println!("{steps} Jacobi steps on {side} x {side} cells took {seconds:.4} s on the GPUs of {pes} PEs, and equal a serial run");
        }
        Ok(())
    })
}
