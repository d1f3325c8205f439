//! Each PE claims a slot on the next PE by compare-and-swap: with each of OpenSHMEM's 12 standard
//! atomic types, and in each form of the call.

#![forbid(unsafe_code)]

use std::fmt::Debug;

use num_traits::FromPrimitive;
use symheap::class::AtomicCompare;
use symheap::{World, typed};

fn main() -> symheap::Result<()> {
    symheap::run(|world| {
        claim::<typed::int::Element>(world)?;
        claim::<typed::long::Element>(world)?;
        claim::<typed::longlong::Element>(world)?;
        claim::<typed::uint::Element>(world)?;
        claim::<typed::ulong::Element>(world)?;
        claim::<typed::ulonglong::Element>(world)?;
        claim::<i32>(world)?;
        claim::<i64>(world)?;
        claim::<u32>(world)?;
        claim::<u64>(world)?;
        claim::<usize>(world)?;
        claim::<isize>(world)?;

        let (me, n) = (world.my_pe(), world.n_pes());
        println!(
            "PE {me} of {n} claimed a slot on PE {} by compare-and-swap, with 12 types in 4 forms",
            (me + 1) % n
        );
        Ok(())
    })
}

fn claim<T: AtomicCompare + FromPrimitive + PartialEq + Debug>(
    world: &World,
) -> symheap::Result<()> {
    let (me, n) = (world.my_pe(), world.n_pes());
    let (next, previous) = ((me + 1) % n, (me + n - 1) % n);
    let [free, mine, theirs] = [n, me, previous].map(|number| T::from_usize(number).unwrap());
    let slots = world.alloc_from(&[free; 4])?;
    let ctx = world.ctx();

    let a = world.atomic_compare_swap::<T>(slots.at(0), free, mine, next);
    let b = ctx.atomic_compare_swap::<T>(slots.at(1), free, mine, next);
    // A non-blocking call borrows the place for its result until its scope ends.
    let (mut c, mut d) = (mine, mine);
    world.scope(|scope| scope.atomic_compare_swap_nbi::<T>(&mut c, slots.at(2), free, mine, next));
    ctx.scope(|scope| scope.atomic_compare_swap_nbi::<T>(&mut d, slots.at(3), free, mine, next));
    assert_eq!([a, b, c, d], [free; 4]);

    // The slot is taken now, so this compare fails and changes nothing.
    assert_eq!(world.atomic_compare_swap::<T>(slots.at(0), free, free, next), mine);
    world.barrier_all();
    assert_eq!(slots.to_vec(), [theirs; 4]);
    Ok(())
}
