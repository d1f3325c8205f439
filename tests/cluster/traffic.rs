//! What the transport costs in messages, memory and threads, as Linux counts them.

use std::fs;
use std::time::Duration;

use symheap::World;

use crate::stopped::Stopped;
use crate::{Case, CaseResult, case, numbers};

pub(crate) const CASES: &[Case] = &[
    case!(Pe(small_operations_share_packets) on ["1+1"]),
    case!(Pe(the_end_of_a_run_of_broadcasts_arrives_by_itself) on ["1+1", "1+1+1+1"]),
    case!(Pe(a_lock_waiter_does_not_flood_the_link) on ["1+1"]),
    case!(Pe(memory_is_bounded_when_all_flood_one) on ["3+1"]),
    case!(Pe(only_several_nodes_need_a_progress_thread) on ["2", "1+1"]),
];

/// Collective. The TCP segments that all nodes send during `work`. They have the network to
/// themselves.
fn segments(world: &World, work: impl FnOnce()) -> u64 {
    let sent = || {
        let counters = fs::read_to_string("/proc/net/snmp").unwrap();
        let mut tcp = counters.lines().filter(|line| line.starts_with("Tcp:"));
        let mut pairs = tcp.next().unwrap().split(' ').zip(tcp.next().unwrap().split(' '));
        pairs.find(|(name, _)| *name == "OutSegs").unwrap().1.parse::<u64>().unwrap()
    };
    let before = sent();
    world.barrier_all();
    work();
    world.barrier_all();
    sent() - before
}

fn small_operations_share_packets(world: &World) -> CaseResult {
    const COUNT: usize = 100_000;
    let (data, other) = (world.alloc::<u64>(3 * COUNT)?, 1 - world.my_pe());
    let (source, indices): (_, Vec<_>) = (numbers(1, COUNT), (0..COUNT).map(|i| 3 * i).collect());
    let works: [(&str, usize, &dyn Fn()); 5] = [
        ("p", 20, &|| (0..COUNT).for_each(|i| world.p(data.at(i), 1, other))),
        ("add", 20, &|| (0..COUNT).for_each(|i| world.atomic_add(data.at(i), 1, other))),
        ("iput", 500, &|| world.iput(&data, &source, 3, 1, COUNT, other)),
        ("iget", 500, &|| world.iget(&mut source.clone(), &data, 1, 3, COUNT, other)),
        ("scatter", 250, &|| world.scatter(&data, &indices, &source, other)),
    ];
    for (name, at_least_to_a_segment, work) in works {
        let sent = segments(world, work) as usize;
        assert!(sent * at_least_to_a_segment < 2 * COUNT, "{name} took {sent} segments");
    }
    Ok(())
}

/// The root makes no call after its last broadcast.
fn the_end_of_a_run_of_broadcasts_arrives_by_itself(world: &World) -> CaseResult {
    let done = world.alloc::<usize>(1)?;
    for (round, len) in [1, 200, 1900].into_iter().enumerate() {
        let mut data = vec![0; len];
        for number in 0..3000 {
            data[len - 1] = number + world.my_pe();
            world.broadcast_in_place(&mut data, 0);
            assert_eq!(data[len - 1], number);
        }
        if world.my_pe() > 0 {
            world.atomic_fetch_inc(done.at(0), 0);
        }
        while world.my_pe() == 0 && done.at(0).read() < (round + 1) * (world.n_pes() - 1) {
            std::thread::yield_now();
        }
    }
    Ok(())
}

fn a_lock_waiter_does_not_flood_the_link(world: &World) -> CaseResult {
    // Whichever PE is the lock's home, the other waits once.
    let lock = world.alloc_lock()?;
    for holder in 0..2 {
        let held = (world.my_pe() == holder).then(|| lock.lock());
        let sent = segments(world, || match held {
            Some(_held) => std::thread::sleep(Duration::from_millis(700)),
            None => drop(lock.lock()),
        });
        assert!(sent < 1000, "waiting took {sent} segments");
    }
    Ok(())
}

fn memory_is_bounded_when_all_flood_one(world: &World) -> CaseResult {
    let peak = || symheap_tests::status_bytes("VmHWM");
    let (sums, ones, before) = (world.alloc::<u64>(512)?, [1; 512], peak());
    let stopped = Stopped::by_pe_0(world, 3);
    std::thread::scope(|threads| {
        threads.spawn(|| {
            std::thread::sleep(Duration::from_secs(1));
            drop(stopped);
        });
        for _ in (0..50_000).filter(|_| world.my_pe() < 3) {
            world.put(&sums, &ones, 3);
        }
    });
    world.barrier_all();
    assert!(world.my_pe() < 3 || sums.to_vec() == ones);
    let growth = peak() - before;
    assert!(growth < 48 << 20, "200 MB of puts from each PE took {growth} bytes");
    Ok(())
}

fn only_several_nodes_need_a_progress_thread(world: &World) -> CaseResult {
    // Only the thread can serve this get, and it has named itself by then.
    let word = world.alloc::<u64>(1)?;
    if world.my_pe() == 0 {
        std::thread::sleep(Duration::from_millis(20));
        world.atomic_fetch_inc(word.at(0), 1);
        return Ok(());
    }
    while word.at(0).read() == 0 {
        std::thread::yield_now();
    }
    let threads = fs::read_dir("/proc/self/task")?.flatten();
    let names = threads.flat_map(|thread| fs::read_to_string(thread.path().join("comm")));
    let spans_nodes = world.node().n_pes() < world.n_pes();
    assert_eq!(names.filter(|name| name == "symheap-net\n").count(), usize::from(spans_nodes));
    Ok(())
}
