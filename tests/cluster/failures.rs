//! What happens on one node ends the job on all, with one message.

use std::process::exit;
use std::time::Duration;

use rustix::process::{Signal, getpid, getppid, kill_process};
use symheap::{Cmp, World};

use crate::stopped::Stopped;
use crate::{Case, CaseResult, case};

const SHORT_STALL: &[(&str, &str)] = &[("SYMHEAP_STALL_SECONDS", "0.5")];

/// Tells a job that was killed from one that never started.
const RUNNING: &str = "the job is running";

pub(crate) const CASES: &[Case] = &[
    case!(Pe(a_pe_panics) on ["2+2"], succeeds: false, says: &["PE 3: out of luck"]),
    case!(Pe(a_pe_exits_with_an_error) on ["2+2"], succeeds: false, says: &["PE 3 exited with status 5"]),
    case!(Pe(a_pe_ends_the_job) on ["2+2"]),
    case!(Pe(a_pe_is_killed) on ["2+2"], succeeds: false, prints: RUNNING),
    case!(Pe(a_node_is_lost) on ["2+1"], succeeds: false, prints: RUNNING),
    case!(
        Pe(a_pe_exits_before_a_barrier) on ["1+1", "2+1+1"],
        succeeds: false,
        says: &["has exited, while PE", "waits for it in barrier_all at tests/cluster/failures.rs"],
    ),
    case!(
        Pe(a_pe_finishes_before_a_broadcast) on ["1+1", "1+1+1"],
        succeeds: false,
        // Either the mismatch or the departure may be seen first.
        says: &["finish", "broadcast_value on 1 of u8"],
    ),
    case!(
        Pe(nobody_is_left_to_set_a_flag) on ["1+1", "2+2"],
        succeeds: false,
        says: &["and no PE is left to end the waits", "wait_until at", "for a value == 1, but sees 0"],
    ),
    case!(
        Pe(a_pe_exits_with_the_lock) on ["1+1+1"],
        succeeds: false,
        says: &["PE 2 has exited with the lock held, while PE 0 waits for it in lock"],
    ),
    case!(
        Pe(counts_differ) on ["1+1", "2+2", "1+1+1+1+1"],
        succeeds: false,
        says: &["collectives do not match", "on 3 of i32", "on 30000 of i32"],
    ),
    case!(
        Pe(one_message_is_long) on ["1+1"],
        succeeds: false,
        says: &["collectives do not match", "on 1000 of u8", "on 900000 of u8"],
    ),
    case!(
        Pe(long_messages_differ) on ["1+1", "1+1+1"],
        succeeds: false,
        says: &["collectives do not match", "on 800000 of u8", "on 900000 of u8"],
    ),
    case!(
        Pe(each_is_the_root_of_a_long_broadcast) on ["1+1"],
        succeeds: false,
        says: &["collectives do not match", "with root 0 at", "with root 1 at"],
    ),
    case!(
        Pe(a_root_leaves_a_longer_broadcast) on ["1+1"],
        succeeds: false,
        says: &["collectives do not match", "on 20000 of u8", "on 30000 of u8"],
    ),
    case!(
        Pe(broadcasts_come_in_another_order) on ["1+1"],
        succeeds: false,
        says: &["collectives do not match", "on 20000 of u8"],
    ),
    case!(
        Pe(each_is_the_root_before_a_sum) on ["1+1"],
        succeeds: false,
        says: &["collectives do not match", "on 20000 of u8 with root"],
    ),
    case!(
        Pe(each_is_the_root) on ["1+1", "2+2"],
        succeeds: false,
        says: &["collectives do not match", "called broadcast_value on 1 of u8 with root"],
    ),
    case!(
        Pe(nobody_is_the_root) on ["1+1", "2+2"],
        succeeds: false,
        says: &["collectives do not match", "with root 0 at", "but PE"],
    ),
    case!(
        Pe(each_is_the_root_of_a_teams_last_call) on ["1+1", "2"],
        succeeds: false,
        says: &["collectives do not match"],
    ),
    case!(
        Pe(a_stall_is_reported_once) on ["2+1+1"],
        environment: SHORT_STALL,
        says: &["has waited for 500ms", "PEs 0 to 2: waiting in barrier_all", "PE 3: outside the library"],
    ),
    case!(
        Pe(a_stopped_pe_is_reported) on ["1+1"],
        environment: SHORT_STALL,
        says: &["PE 0 has waited for 500ms for an answer from PE 1"],
    ),
    case!(Pe(a_child_tries_to_reach_another_node) on ["1+1"], says: &["PE 0: a forked child cannot reach other nodes"]),
];

/// The last PE does `deed`, while the others wait for it.
fn spoil_a_barrier(world: &World, deed: fn()) -> CaseResult {
    if world.my_pe() == 0 {
        println!("{RUNNING}");
    }
    world.barrier_all();
    if world.my_pe() == world.n_pes() - 1 {
        deed();
    }
    world.barrier_all();
    Ok(())
}

fn a_pe_panics(world: &World) -> CaseResult {
    spoil_a_barrier(world, || panic!("out of luck"))
}

fn a_pe_exits_with_an_error(world: &World) -> CaseResult {
    spoil_a_barrier(world, || exit(5))
}

fn a_pe_ends_the_job(world: &World) -> CaseResult {
    if world.my_pe() == world.n_pes() - 1 {
        world.global_exit(0);
    }
    loop {
        std::thread::park();
    }
}

fn a_pe_is_killed(world: &World) -> CaseResult {
    spoil_a_barrier(world, || kill_process(getpid(), Signal::KILL).unwrap())
}

/// The PE's parent is the launcher's daemon on its simulated node.
fn a_node_is_lost(world: &World) -> CaseResult {
    spoil_a_barrier(world, || {
        for process in [getppid().unwrap(), getpid()] {
            kill_process(process, Signal::KILL).unwrap();
        }
    })
}

fn a_pe_exits_before_a_barrier(world: &World) -> CaseResult {
    spoil_a_barrier(world, || exit(0))
}

fn a_pe_finishes_before_a_broadcast(world: &World) -> CaseResult {
    if world.my_pe() != 0 {
        world.broadcast_value(1_u8, 1);
    }
    Ok(())
}

/// The whole first node exits, so nobody is there to notice.
fn nobody_is_left_to_set_a_flag(world: &World) -> CaseResult {
    let flag = world.alloc::<u64>(1)?;
    if world.translate(0, world.node()).is_some() {
        exit(0);
    }
    world.wait_until(flag.at(0), Cmp::Eq, 1);
    Ok(())
}

fn a_pe_exits_with_the_lock(world: &World) -> CaseResult {
    let lock = world.alloc_lock()?;
    let _held = (world.my_pe() == 2).then(|| lock.lock());
    world.barrier_all();
    match world.my_pe() {
        0 => drop(lock.lock()),
        1 => std::thread::sleep(Duration::MAX),
        _ => exit(0),
    }
    Ok(())
}

fn counts_differ(world: &World) -> CaseResult {
    let len = if world.my_pe() < world.n_pes() / 2 { 3 } else { 30_000 };
    world.sum_reduce_in_place(&mut vec![0_i32; len]);
    Ok(())
}

fn sum_of_bytes(world: &World, first: usize, others: usize) -> CaseResult {
    world.sum_reduce_in_place(&mut vec![0_u8; if world.my_pe() == 0 { first } else { others }]);
    Ok(())
}

fn one_message_is_long(world: &World) -> CaseResult {
    sum_of_bytes(world, 1000, 900_000)
}

fn long_messages_differ(world: &World) -> CaseResult {
    sum_of_bytes(world, 800_000, 900_000)
}

fn each_is_the_root_of_a_long_broadcast(world: &World) -> CaseResult {
    world.broadcast_in_place(&mut vec![0_u8; 900_000], world.my_pe());
    Ok(())
}

fn a_root_leaves_a_longer_broadcast(world: &World) -> CaseResult {
    world.broadcast_in_place(&mut vec![0_u8; [30_000, 20_000][world.my_pe()]], 0);
    world.barrier_all();
    world.global_exit(0)
}

fn broadcasts_come_in_another_order(world: &World) -> CaseResult {
    for call in 0..2 {
        world.broadcast_in_place(&mut vec![0_u8; [30_000, 20_000][call ^ world.my_pe()]], 0);
    }
    world.barrier_all();
    world.global_exit(0)
}

/// No PE may get past the collective that follows the mismatch.
fn each_is_the_root_before_a_sum(world: &World) -> CaseResult {
    world.broadcast_in_place(&mut vec![0_u8; 20_000], world.my_pe());
    world.sum_reduce_value(1);
    world.global_exit(0)
}

/// Of the first and the last PE, the one that is in this PE's half, or in the other.
fn root_of_half(world: &World, is_own: bool) -> usize {
    if (world.my_pe() < world.n_pes() / 2) == is_own { 0 } else { world.n_pes() - 1 }
}

fn each_is_the_root(world: &World) -> CaseResult {
    world.broadcast_value(1_u8, root_of_half(world, true));
    Ok(())
}

fn nobody_is_the_root(world: &World) -> CaseResult {
    world.broadcast_value(1_u8, root_of_half(world, false));
    Ok(())
}

fn each_is_the_root_of_a_teams_last_call(world: &World) -> CaseResult {
    world.split(Some(0), 0)?.unwrap().broadcast_value(1_u8, world.my_pe());
    Ok(())
}

fn a_stall_is_reported_once(world: &World) -> CaseResult {
    spoil_a_barrier(world, || std::thread::sleep(Duration::from_secs(3)))
}

fn a_stopped_pe_is_reported(world: &World) -> CaseResult {
    let word = world.alloc::<u64>(1)?;
    let Some(stopped) = Stopped::by_pe_0(world, 1) else {
        // Outside the library, this PE has no wait of its own to report.
        while word.at(0).read() == 0 {
            std::thread::sleep(Duration::from_millis(1));
        }
        return Ok(());
    };
    std::thread::spawn(|| {
        std::thread::sleep(Duration::from_secs(3));
        drop(stopped);
    });
    assert_eq!(world.atomic_fetch_inc(word.at(0), 1), 0);
    Ok(())
}

fn a_child_tries_to_reach_another_node(world: &World) -> CaseResult {
    let word = world.alloc::<u64>(1)?;
    if world.my_pe() == 0 {
        let mut status = 0;
        // SAFETY: the child makes one call, which ends it.
        unsafe {
            match libc::fork() {
                0 => world.p(word.at(0), 1, 1),
                child => _ = libc::waitpid(child, &raw mut status, 0),
            }
        }
        assert_eq!(libc::WEXITSTATUS(status), 1);
    }
    world.barrier_all();
    assert_eq!(world.g(word.at(0), 1), 0);
    Ok(())
}
