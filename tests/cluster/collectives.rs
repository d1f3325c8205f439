//! Collectives against naive loops, on counts of nodes that are no power of two and on teams that
//! cut across them. The lengths reach each algorithm: in a mailbox, doubling, halving, and in chunks.

use std::time::Duration;

use symheap::{Team, World};

use crate::{Case, CaseResult, case, numbers};

const LAYOUTS: [&str; 5] =
    ["2+2", "2+1+2", "--round-robin 2+2+1", "1+1+1+1+1", "--round-robin 1+2+1+1+1+1"];

pub(crate) const CASES: &[Case] = &[
    case!(Pe(agree_with_naive_loops) on LAYOUTS),
    case!(Pe(a_late_node_keeps_little_of_the_broadcasts_ahead) on ["1+1"]),
    case!(Pe(long_messages_cross_on_several_threads) on ["1+1+1"]),
    case!(Pe(equal_calls_on_many_teams_stay_apart) on ["1+1"]),
    case!(Pe(floating_sums_are_the_same_everywhere) on ["2+1+2", "1+1+1+1+1"]),
    case!(Pe(teams_come_and_go_on_several_threads) on ["--round-robin 2+2"]),
];

const LENGTHS: [usize; 7] = [0, 1, 9, 63, 1001, 9001, 140_001];

fn agree_with_naive_loops(world: &World) -> CaseResult {
    let (me, n) = (world.my_pe(), world.n_pes());
    let reversed = world.split_strided(n - 1, -1, n)?.unwrap();
    let alternate = world.split(Some(me % 2), 0)?.unwrap();
    for (team, lengths) in [(world.team(), 7), (reversed, 6), (alternate, 6)] {
        for len in LENGTHS.into_iter().take(lengths) {
            reductions(&team, len)?;
            moves(&team, len);
        }
    }
    Ok(())
}

fn sum_of(members: std::ops::Range<usize>, len: usize) -> Vec<u64> {
    members.fold(vec![0; len], |sum, pe| {
        sum.iter().zip(numbers(pe, len)).map(|(sum, number)| sum + number).collect()
    })
}

fn reductions(team: &Team, len: usize) -> CaseResult {
    let (me, n) = (team.my_pe(), team.n_pes());
    let (mine, mut result) = (numbers(me, len), vec![1; len]);
    let (total, before) = (sum_of(0..n, len), sum_of(0..me, len));
    team.sum_reduce(&mut result, &mine);
    assert!(result == total, "sum of {len}");
    team.sum_inscan(&mut result, &mine);
    assert!(result == sum_of(0..me + 1, len), "inclusive scan of {len}");
    team.sum_exscan(&mut result, &mine);
    assert!(result == before, "exclusive scan of {len}");
    let part = len / n;
    team.sum_reduce_scatter(&mut result[..part], &mine[..part * n]);
    assert!(result[..part] == total[me * part..][..part], "scattered sum of {len}");

    let symmetric = team.alloc_uneven_from(&mine)?;
    team.sum_reduce_in_place(symmetric.view());
    assert!(symmetric.to_vec() == total, "sum of {len} in place");
    symmetric.view().write(&mine);
    team.sum_exscan_in_place(symmetric.view());
    assert!(symmetric.to_vec() == before, "exclusive scan of {len} in place");
    Ok(())
}

fn moves(team: &Team, len: usize) {
    let (me, n) = (team.my_pe(), team.n_pes());
    let (mine, mut result) = (numbers(me, len), vec![1; len]);
    for root in 0..n {
        team.broadcast(&mut result, &mine, root);
        assert!(result == numbers(root, len), "broadcast of {len} from {root}");
    }

    let part = len / n;
    team.fcollect(&mut result[..part * n], &mine[..part]);
    let joined = (0..n).flat_map(|pe| numbers(pe, part));
    assert!(joined.eq(result[..part * n].iter().copied()), "fcollect of {part}");
    let share = |pe: usize| part * (pe % 3);
    let joined = (0..n).flat_map(|pe| numbers(pe, share(pe)));
    assert!(joined.eq(team.collect_vec(&numbers(me, share(me)))), "collect of {part}");

    team.alltoall(&mut result[..part * n], &mine[..part * n]);
    let parts = (0..n).flat_map(|pe| numbers(pe, (me + 1) * part).split_off(me * part));
    assert!(parts.eq(result[..part * n].iter().copied()), "alltoall of {part}");
    let letter = |from: usize, to: usize| numbers(from * n + to, share(from + to));
    let counts: Vec<_> = (0..n).map(|to| share(me + to)).collect();
    let letters: Vec<_> = (0..n).flat_map(|to| letter(me, to)).collect();
    let expected = (0..n).flat_map(|from| letter(from, me));
    assert!(expected.eq(team.alltoallv_vec(&letters, &counts)), "alltoallv of {part}");
}

/// The short ones arrive before their receives. The long ones wait for theirs, and each takes several segments.
fn a_late_node_keeps_little_of_the_broadcasts_ahead(world: &World) -> CaseResult {
    for (len, rounds) in [(1000, 20_000), (1_300_000, 16)] {
        let (mut data, before) = (vec![1_u64; len], symheap_tests::status_bytes("VmRSS"));
        if world.my_pe() == 1 {
            std::thread::sleep(Duration::from_secs(1));
            assert!(symheap_tests::status_bytes("VmRSS") < before + (64 << 20));
        }
        for round in 0..rounds {
            let ends = |pe| [round + pe; 2];
            [data[0], data[len - 1]] = ends(world.my_pe() as u64);
            world.broadcast_in_place(&mut data, 0);
            assert_eq!([data[0], data[len - 1]], ends(0));
        }
        world.barrier_all();
    }
    Ok(())
}

/// Each part has more segments than are under way at once, and each PE is the late one in turn.
fn long_messages_cross_on_several_threads(world: &World) -> CaseResult {
    const PART: usize = 9 << 20;
    let (me, n) = (world.my_pe(), world.n_pes());
    let teams = [world.split(Some(0), 0)?.unwrap(), world.split(Some(0), 0)?.unwrap()];
    let exchange = |thread: usize, team: &Team| {
        let part = |from: usize, to: usize| vec![((thread * n + from) * n + to) as u8; PART];
        let mine = Vec::from_iter((0..n).map(|to| part(me, to))).concat();
        for late in 0..n {
            let mut result = vec![0; n * PART];
            std::thread::sleep(Duration::from_millis(if me == late { 30 } else { 0 }));
            team.alltoall(&mut result, &mine);
            assert!(result.chunks(PART).enumerate().all(|(from, it)| it == part(from, me)));
            team.fcollect(&mut result, &mine[..PART]);
            assert!(result.chunks(PART).enumerate().all(|(from, it)| it == part(from, 0)));
        }
    };
    std::thread::scope(|threads| {
        threads.spawn(|| exchange(0, &teams[0]));
        exchange(1, &teams[1]);
    });
    Ok(())
}

/// The teams are more than a link's tags tell apart, and the PEs number them differently. Each thread is the late one on
/// one of the PEs, so a message meets the other thread's receive.
fn equal_calls_on_many_teams_stay_apart(world: &World) -> CaseResult {
    let _own = world.split((world.my_pe() == 0).then_some(0), 0)?;
    let teams = Vec::from_iter((0..4200).map(|_| world.split(Some(0), 0).unwrap().unwrap()));
    let calls = |thread: usize| {
        for (number, team) in teams.iter().enumerate().skip(thread).step_by(42) {
            std::thread::sleep(Duration::from_millis((world.my_pe() ^ thread) as u64));
            let mut data = vec![number + world.my_pe(); 4000];
            team.broadcast_in_place(&mut data, 0);
            team.sum_reduce_in_place(&mut data);
            assert!(data == [2 * number; 4000], "team {number}");
        }
    };
    std::thread::scope(|threads| {
        threads.spawn(|| calls(0));
        calls(1);
    });
    Ok(())
}

fn floating_sums_are_the_same_everywhere(world: &World) -> CaseResult {
    for len in LENGTHS {
        let sum = || {
            let numbers = numbers(world.my_pe(), len).into_iter();
            let mut sums: Vec<_> = numbers.map(|number| 1.0 / (number as f64 - 0.3)).collect();
            world.sum_reduce_in_place(&mut sums);
            sums.iter().fold(0_u64, |digest, sum| digest.rotate_left(5) ^ sum.to_bits())
        };
        let digest = sum();
        assert!(world.fcollect_value(sum()).iter().all(|&other| other == digest), "{len}");
    }
    Ok(())
}

fn teams_come_and_go_on_several_threads(world: &World) -> CaseResult {
    let parents = [world.split(Some(0), 0)?.unwrap(), world.split(Some(0), 0)?.unwrap()];
    std::thread::scope(|threads| {
        for (thread, parent) in parents.iter().enumerate() {
            threads.spawn(move || {
                for round in 0..50 {
                    let key = (parent.my_pe() * round % 5) as isize;
                    let team = parent.split(Some(0), key).unwrap().unwrap();
                    let block = team.alloc_uneven_from(&[thread + round]).unwrap();
                    let next = team.g(block.at(0), (team.my_pe() + 1) % team.n_pes());
                    assert_eq!(team.sum_reduce_value(next), team.n_pes() * (thread + round));
                }
            });
        }
    });
    Ok(())
}
