//! Random updates of a table that is spread over all PEs, each by an atomic exclusive or.
//!
//! Arguments: the words on each PE, and the updates that each PE makes.

#![forbid(unsafe_code)]

mod arguments;

use std::time::Instant;

fn main() -> symheap::Result<()> {
    let [words, updates] = arguments::sizes([("words", 1 << 20), ("updates", 1 << 20)]);
    symheap::run(|world| {
        let (me, n) = (world.my_pe(), world.n_pes());
        let my_updates = || {
            let mut random = fastrand::Rng::with_seed(me as u64);
            (0..updates).map(move |_| (random.usize(..n), random.usize(..words), random.u64(..)))
        };
        let table = world.alloc::<u64>(words)?;

        let began = Instant::now();
        for (pe, index, bits) in my_updates() {
            world.atomic_xor(table.at(index), bits, pe);
        }
        world.barrier_all();
        let seconds = began.elapsed().as_secs_f64();

        // Rotated by their places, all updates and all words of the table must cancel out.
        let mark = |(pe, index, bits): (usize, usize, u64)| {
            bits.rotate_left(((pe * words + index) % 61) as u32)
        };
        let found = table.to_vec().into_iter().enumerate().map(|(index, bits)| (me, index, bits));
        let balance = my_updates().chain(found).map(mark).fold(0, |a, b| a ^ b);
        assert_eq!(world.xor_reduce_value(balance), 0, "an update was lost");
        if me == 0 {
            let (total, rate) = (n * updates, (n * updates) as f64 / seconds / 1e9);
            println!(
                "{total} random updates took {seconds:.4} s on {n} PEs ({rate:.4} GUP/s), and none was lost"
            );
        }
        Ok(())
    })
}
