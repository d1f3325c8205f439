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
        let updates_of = |pe: usize| {
            let mut random = fastrand::Rng::with_seed(pe as u64);
            (0..updates).map(move |_| (random.usize(..n), random.usize(..words), random.u64(..)))
        };
        let mut expected: Vec<_> = (0..words as u64).collect();
        let table = world.alloc_from(&expected)?;

        let began = Instant::now();
        for (pe, index, bits) in updates_of(me) {
            world.atomic_xor(table.at(index), bits, pe);
        }
        world.barrier_all();
        let seconds = began.elapsed().as_secs_f64();

        // The order of exclusive ors does not matter, so each PE can replay those that were for it.
        for (_, index, bits) in (0..n).flat_map(updates_of).filter(|&(pe, ..)| pe == me) {
            expected[index] ^= bits;
        }
        assert!(table.to_vec() == expected, "an update was lost");
        if me == 0 {
            let (total, rate) = (n * updates, (n * updates) as f64 / seconds / 1e9);
            println!(
                "{total} random updates took {seconds:.4} s on {n} PEs ({rate:.4} GUP/s), and none was lost"
            );
        }
        Ok(())
    })
}
