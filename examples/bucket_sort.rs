//! Sorts random keys: each PE gets those of one range, put straight into a bucket of just their size.
//!
//! Argument: the keys that each PE begins with.

#![forbid(unsafe_code)]

mod arguments;

use std::time::Instant;

fn main() -> symheap::Result<()> {
    let [count] = arguments::sizes([("keys", 1 << 20)]);
    symheap::run(|world| {
        let (me, n) = (world.my_pe(), world.n_pes());
        let owner = |key: u32| (key as usize * n) >> u32::BITS;
        let mut random = fastrand::Rng::with_seed(me as u64);
        let keys: Vec<_> = (0..count).map(|_| random.u32(..)).collect();

        world.barrier_all();
        let began = Instant::now();
        let mut parts = vec![Vec::new(); n];
        keys.iter().for_each(|&key| parts[owner(key)].push(key));

        // A bucket is as long as all PEs' parts for it, and a part goes behind those of earlier PEs.
        let lens: Vec<_> = parts.iter().map(Vec::len).collect();
        let (mut total, mut starts) = ([0], vec![0; n]);
        world.sum_reduce_scatter(&mut total, &lens);
        world.sum_exscan(&mut starts, &lens);
        let mut bucket = world.alloc_uneven::<u32>(total[0])?;
        world.scope(|scope| {
            for (pe, (part, start)) in parts.iter().zip(starts).enumerate() {
                scope.put_nbi(bucket.slice(start..start + part.len()), part, pe);
            }
        });
        world.access(&mut bucket, |bucket| bucket.sort_unstable());
        let seconds = began.elapsed().as_secs_f64();

        let sorted = bucket.to_vec();
        assert!(sorted.is_sorted() && sorted.iter().all(|&key| owner(key) == me));
        let checksum = |keys: &[u32]| {
            let hashes = keys.iter().map(|&key| fastrand::Rng::with_seed(key.into()).u64(..));
            world.sum_reduce_value(hashes.fold(0, u64::wrapping_add))
        };
        assert_eq!(checksum(&sorted), checksum(&keys), "the keys have changed");
        if me == 0 {
            println!(
                "{} keys were sorted in {seconds:.4} s on {n} PEs, and all are there",
                n * count
            );
        }
        Ok(())
    })
}
