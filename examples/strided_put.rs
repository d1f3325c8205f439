//! Each PE writes a matrix into the next PE's, row by row, with one strided put.

#![forbid(unsafe_code)]

use symheap::Strided;

const SIDE: usize = 1024;
const ROUNDS: usize = 10;

/// The remote rows have a gap between them, which the put must leave alone.
const PITCH: usize = SIDE + 8;

/// Differs for every PE, round and position.
fn element(pe: usize, round: usize, index: usize) -> f64 {
    (((pe * ROUNDS + round) * SIDE * SIDE) + index + 1) as f64
}

fn main() -> symheap::Result<()> {
    symheap::run(|world| {
        let (me, n) = (world.my_pe(), world.n_pes());
        let (next, previous) = ((me + 1) % n, (me + n - 1) % n);
        let mut matrix = world.alloc::<f64>(SIDE * PITCH)?;

        for round in 0..ROUNDS {
            let local: Vec<_> = (0..SIDE * SIDE).map(|index| element(me, round, index)).collect();
            world.put_strided(
                &matrix,
                &[PITCH, 1],
                Strided::new(&local, &[SIDE, SIDE], &[SIDE, 1]),
                next,
            );
            // The next round's put must land after this one.
            world.fence();
        }

        world.access(&mut matrix, |matrix| {
            for (y, row) in matrix.chunks(PITCH).enumerate() {
                let expected = (0..SIDE).map(|x| element(previous, ROUNDS - 1, y * SIDE + x));
                assert!(
                    row.iter().copied().eq(expected.chain([0.0; PITCH - SIDE])),
                    "row {y} is wrong"
                );
            }
        });
        println!("PE {me} found all {SIDE} x {SIDE} doubles that PE {previous} put, exactly");
        Ok(())
    })
}
