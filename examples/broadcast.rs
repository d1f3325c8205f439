//! One PE broadcasts ever longer arrays to all.

#![forbid(unsafe_code)]

const ROUNDS: usize = 10;

fn main() -> symheap::Result<()> {
    symheap::run(|world| {
        let (me, n) = (world.my_pe(), world.n_pes());
        let root = 1 % n;
        let numbers_of = |pe: usize, len: usize| {
            Vec::from_iter((0..len).map(|i| (pe * 1_000_000 + i + 1) as i64))
        };

        let lens = (0..ROUNDS).map(|round| 2 + 128 * round);
        for len in lens.clone() {
            let (source, dest) =
                (world.alloc_from(&numbers_of(me, len))?, world.alloc::<i64>(len)?);
            world.broadcast(&dest, &source, root);
            assert_eq!(dest.to_vec(), numbers_of(root, len));
        }

        println!(
            "PE {me} received {ROUNDS} broadcasts from PE {root}, {} numbers in all",
            lens.sum::<usize>()
        );
        Ok(())
    })
}
