//! Each PE increments a counter on the next PE, once through each of many contexts.

#![forbid(unsafe_code)]

const CONTEXTS: i64 = 32;

fn main() -> symheap::Result<()> {
    symheap::run(|world| {
        let (me, n) = (world.my_pe(), world.n_pes());
        let counter = world.alloc::<i64>(1)?;

        let contexts: Vec<_> = (0..CONTEXTS).map(|_| world.ctx()).collect();
        for ctx in &contexts {
            ctx.atomic_inc(counter.at(0), (me + 1) % n);
        }
        // Each context completes its own operations; the sync only waits for the other PEs.
        for ctx in &contexts {
            ctx.quiet();
        }
        world.sync_all();

        assert_eq!(counter.at(0).read(), CONTEXTS);
        println!(
            "PE {me} counted {CONTEXTS} increments, one from each context of PE {}",
            (me + n - 1) % n
        );
        Ok(())
    })
}
