//! Jobs that go wrong, each in the way that its argument names, for the tests in `failures`.
//!
//! PE 1 is the culprit. The others wait for it, unless a scenario says otherwise.

use std::process::{Command, exit};
use std::thread::sleep;
use std::time::{Duration, Instant};

use symheap::{AllocOptions, Builder, Cmp, Failure, HeapKind, World};

fn main() -> symheap::Result<()> {
    let name = std::env::args().nth(1).unwrap_or_default();
    if let Some(status) = name.strip_prefix("exit-before-start/")
        && symheap_core::init::rank() == 1
    {
        exit(status.parse().unwrap());
    }
    if name == "never-finish" {
        Builder::new().start()?.barrier_all();
        return Ok(());
    }
    let me = symheap::run(|world| play(&name, world).map(|()| world.my_pe()))?;
    if name == "fail-after-finish" {
        if me == 1 {
            exit(3);
        }
        sleep(Duration::from_millis(500));
        println!("PE {me} is done");
    }
    Ok(())
}

fn play(name: &str, world: &World) -> Result<(), Failure> {
    let (me, is_culprit) = (world.my_pe(), world.my_pe() == 1);
    let mut flag = world.alloc::<u64>(1)?;
    let leave = |how: &str| match how {
        "exit" => exit(0),
        _ => Ok(()),
    };
    match name.split_once('/').unwrap_or((name, "")) {
        ("panic", _) => assert!(!is_culprit, "the culprit gives up"),
        ("panic-while-others-compute", _) => {
            assert!(!is_culprit, "the culprit gives up");
            sleep(Duration::from_secs(600));
        }
        ("all-fail", _) => _ = "many".parse::<u8>()?,
        ("error", _) if is_culprit => _ = std::fs::read("/no/such/file")?,
        ("exit-3", _) if is_culprit => exit(3),
        ("signal", number) if is_culprit => {
            // SAFETY: a signal to this process has no preconditions.
            unsafe { (libc::signal(libc::SIGSEGV, libc::SIG_DFL), libc::raise(number.parse()?)) };
        }
        ("panic-in-access", _) => {
            world.access(&mut flag, |_| assert!(!is_culprit, "the culprit gives up"))
        }
        ("global-exit", status) => {
            print!("PE {me} was here. ");
            world.barrier_all();
            if is_culprit {
                world.global_exit(status.parse()?);
            }
            world.wait_until(flag.at(0), Cmp::Eq, 1);
        }

        ("barrier", how) if is_culprit => return leave(how),
        ("flag", how) if is_culprit => return leave(how),
        ("flag", _) => _ = world.wait_until(flag.at(0), Cmp::Ge, 5),
        ("team", how) => {
            let team = world.split(Some(0), 0)?.unwrap();
            if is_culprit {
                if how != "drop" {
                    std::mem::forget(team);
                    return leave(how);
                }
            } else {
                team.sum_reduce_value(1_u8);
            }
        }
        ("lock", how) => {
            let lock = world.alloc_lock()?;
            std::mem::forget(is_culprit.then(|| lock.lock()));
            world.barrier_all();
            if is_culprit {
                return leave(how);
            }
            drop(lock.lock());
        }
        // These two are legal: somebody is left to set the flag.
        ("late-flag", who) => {
            let set = || {
                sleep(Duration::from_millis(700));
                world.atomic_set(flag.at(0), 1, 0);
            };
            std::thread::scope(|threads| match (me, who) {
                (0, "thread") => _ = (threads.spawn(set), world.wait_until(flag.at(0), Cmp::Eq, 1)),
                (0, _) => _ = world.wait_until(flag.at(0), Cmp::Eq, 1),
                (2, "pe") => set(),
                _ => {}
            });
            return Ok(());
        }

        ("mismatch", "call") if is_culprit => _ = world.sum_reduce_value(1_u32),
        ("mismatch", "root") => _ = world.broadcast_value(0_u8, usize::from(is_culprit)),
        ("mismatch", "count") => {
            world.sum_reduce_in_place(&mut vec![0_u64; if is_culprit { 1000 } else { 2 }])
        }
        ("mismatch", "type") if is_culprit => _ = world.broadcast_value(0_f64, 0),
        ("mismatch", "type") => _ = world.broadcast_value(0_i64, 0),
        ("mismatch", "run") => (0..20).for_each(|call| {
            _ = world.broadcast_value(0_u8, usize::from(is_culprit && call >= 9));
        }),
        ("mismatch", "operator") if is_culprit => _ = world.max_reduce_value(0_i32),
        ("mismatch", "operator") => _ = world.min_reduce_value(0_i32),
        ("mismatch", "access") => {
            let mut other = world.alloc::<u64>(1)?;
            world.access(if is_culprit { &mut other } else { &mut flag }, |_| ());
        }

        ("stall", _) if is_culprit => {
            world.p(flag.at(0), 3, 0);
            sleep(Duration::from_secs(3));
            world.p(flag.at(0), 7, 0);
        }
        ("stall", _) if me == 0 => _ = world.wait_until(flag.at(0), Cmp::Eq, 7),
        ("poll", how) => {
            let until = Instant::now() + Duration::from_secs(2);
            while Instant::now() < until {
                match (how, me) {
                    ("idle", 0) => world.relax(),
                    ("idle", _) => _ = world.test(flag.at(0), Cmp::Eq, 1),
                    _ => (work(), world.relax()).1,
                }
            }
        }
        ("grid", _) => {
            let (row, column) = (world.split(Some(me / 2), 0)?, world.split(Some(me % 2), 0)?);
            if [0, 3].contains(&me) { row } else { column }.unwrap().barrier();
        }
        ("held-lock", _) => {
            let lock = world.alloc_lock()?;
            let held = is_culprit.then(|| lock.lock());
            world.barrier_all();
            held.map_or_else(|| drop(lock.lock()), |_held| sleep(Duration::from_secs(2)));
        }
        ("skip", _) if !is_culprit => world.barrier_all(),
        ("linger", _) => {
            println!("{}", std::process::id());
            world.wait_until(flag.at(0), Cmp::Eq, 1);
        }
        ("busy", _) => loop {
            let block = world.alloc::<u64>(100)?;
            world.put(&block, &[1; 100], (me + 1) % world.n_pes());
            world.sum_reduce_in_place(&block);
        },

        ("count", _) => println!("PE {me} of {}", world.n_pes()),
        ("gpu-heap", _) => {
            _ = world.alloc_with::<u8>(1, AllocOptions::new().heap(HeapKind::Device))?
        }
        ("large", _) => world.alloc::<u8>(100 << 20)?.view().fill(1),
        ("spawn", _) if is_culprit => {
            assert!(Command::new(std::env::current_exe()?).arg("count").status()?.success())
        }
        ("fork", _) => fork_and_scribble(world, &flag),
        // In these, the PEs that no arm above has taken only come to the barrier.
        ("error" | "exit-3" | "signal" | "barrier" | "mismatch" | "stall" | "spawn", _) => {}
        ("exit-before-start" | "fail-after-finish" | "skip", _) => {}
        _ => panic!("there is no scenario {name:?}"),
    }
    world.barrier_all();
    Ok(())
}

/// Takes 100 us of the processor.
fn work() {
    let until = Instant::now() + Duration::from_micros(100);
    while Instant::now() < until {}
}

/// The child reads the heap, writes to it, and tries a barrier. The job must notice none of that.
fn fork_and_scribble(world: &World, flag: &symheap::Sym<u64>) {
    flag.at(0).write(5);
    world.barrier_all();
    // SAFETY: the child has one thread, and glibc keeps its allocator usable there.
    let child = unsafe { libc::fork() };
    if child == 0 {
        assert_eq!(flag.at(0).read(), 5);
        (0..world.n_pes()).for_each(|pe| world.p(flag.at(0), 6, pe));
        (0..3).for_each(|_| world.barrier_all());
        exit(0);
    }
    let mut status = 0;
    // SAFETY: `status` is a place for the result.
    unsafe { libc::waitpid(child, &raw mut status, 0) };
    assert_eq!(libc::WEXITSTATUS(status), 1);
    world.barrier_all();
    assert_eq!(flag.at(0).read(), 5);
}
