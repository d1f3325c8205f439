//! The types at work.

use bytemuck::{Pod, Zeroable};
use own_types::{Fixed, NodeId, typed};
use symheap::{Result, World};

#[symheap::test(pes = 4)]
fn one_pe_claims_an_id(world: &World) -> Result<()> {
    let (nobody, me) = (NodeId(u64::MAX), NodeId(world.my_pe() as u64));
    let parent = world.alloc_from(&[nobody])?;
    let won = world.atomic_compare_swap::<NodeId>(parent.at(0), nobody, me, 0) == nobody;
    assert_eq!(world.sum_reduce_value(u8::from(won)), 1);
    assert_eq!(typed::node_id::atomic_fetch(world, parent.at(0), 0) == me, won);
    Ok(())
}

#[symheap::test(pes = 4)]
fn fixed_point_numbers_add_up(world: &World) -> Result<()> {
    let (minus_a_quarter, minus_one) = (Fixed(-1 << 14), Fixed(-1 << 16));
    let total = world.alloc::<Fixed>(1)?;
    world.atomic_add(total.at(0), minus_a_quarter, 0);
    world.barrier_all();
    assert_eq!(world.g(total.at(0), 0), minus_one);
    assert_eq!(world.sum_reduce_value(minus_a_quarter), minus_one);
    Ok(())
}

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
struct Edge {
    ends: [NodeId; 2],
    weight: f64,
}

#[symheap::test(pes = 2)]
fn a_struct_travels_with_no_yaml(world: &World) -> Result<()> {
    let edge_of = |pe: usize| Edge { ends: [NodeId(pe as u64), NodeId(9)], weight: 0.5 };
    let (edges, me) = (world.alloc::<Edge>(2)?, world.my_pe());
    world.put(&edges, &[edge_of(me); 2], 1 - me);
    world.barrier_all();
    assert_eq!(edges.to_vec(), [edge_of(1 - me); 2]);
    Ok(())
}
