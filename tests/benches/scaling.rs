//! How costs grow with the number of PEs and of live blocks.
//!
//! The floors: starting as many processes that do nothing, and the memory of one such process.

use std::process::{Command, Stdio};
use std::time::Instant;

use symheap_tests::{Launcher, median, status_bytes};

const RUNS: usize = 15;

fn main() -> symheap::Result<()> {
    match std::env::args().nth(1).as_deref() {
        Some("bare") => {}
        Some("bare-memory") => println!("{}", status_bytes("VmRSS")),
        Some("nothing") => symheap::run(|_| Ok(()))?,
        Some("barrier") => symheap::run(barrier_and_memory)?,
        Some("allocate") => symheap::run(allocate)?,
        _ => report(),
    }
    Ok(())
}

fn report() {
    let program = std::env::current_exe().unwrap();
    let output = |command: &mut Command| {
        String::from_utf8(command.stderr(Stdio::inherit()).output().unwrap().stdout).unwrap()
    };
    let floor_memory =
        output(Command::new(&program).arg("bare-memory")).trim().parse::<f64>().unwrap()
            / f64::from(1 << 20);
    println!("PEs  start and stop    floor      barrier   resident per PE      floor");
    for pes in [2, 8, 64] {
        let run = |_| {
            let began = Instant::now();
            assert!(
                Launcher::Local.command(pes, &program).arg("nothing").status().unwrap().success()
            );
            let (ours, began) = (began.elapsed(), Instant::now());
            let bare: Vec<_> =
                (0..pes).map(|_| Command::new(&program).arg("bare").spawn().unwrap()).collect();
            bare.into_iter().for_each(|mut child| assert!(child.wait().unwrap().success()));
            (ours.as_secs_f64() * 1e3, began.elapsed().as_secs_f64() * 1e3)
        };
        let (ours, floor) = (0..RUNS).map(run).unzip();
        let rest = output(Launcher::Local.command(pes, &program).arg("barrier"));
        println!(
            "{pes:3}{:13.1} ms{:6.1} ms{}{floor_memory:7.1} MiB",
            median(ours),
            median(floor),
            rest.trim_end()
        );
    }
    print!("\n{}", output(Launcher::Local.command(2, &program).arg("allocate")));
}

fn barrier_and_memory(world: &symheap::World) -> Result<(), symheap::Failure> {
    let calls = 20_000 / world.n_pes();
    let batch = |_| {
        let began = Instant::now();
        (0..calls).for_each(|_| world.barrier_all());
        began.elapsed().as_secs_f64() * 1e6 / calls as f64
    };
    let time = median((0..RUNS).map(batch).collect());
    let resident = world.max_reduce_value(status_bytes("VmRSS")) as f64 / f64::from(1 << 20);
    if world.my_pe() == 0 {
        println!("{time:10.2} us{resident:14.1} MiB");
    }
    Ok(())
}

/// Every second block is freed, and too small to be reused, so that the free list is long too.
fn allocate(world: &symheap::World) -> Result<(), symheap::Failure> {
    const CALLS: usize = 1_000_000;
    let mut live = Vec::new();
    for blocks in [0, 1000, 100_000] {
        let pairs =
            (live.len()..blocks).map(|_| Ok((world.alloc::<u8>(64)?, world.alloc::<u8>(64)?)));
        live.extend(pairs.collect::<symheap::Result<Vec<_>>>()?.into_iter().map(|(kept, _)| kept));
        let batch = |_| {
            let began = Instant::now();
            (0..CALLS / RUNS).for_each(|_| drop(world.alloc::<u8>(4096).unwrap()));
            began.elapsed().as_secs_f64() * 1e9 / (CALLS / RUNS) as f64
        };
        batch(0);
        let before = status_bytes("VmRSS");
        let time = median((0..RUNS).map(batch).collect());
        let growth = (status_bytes("VmRSS").cast_signed() - before.cast_signed()) / 1024;
        if world.my_pe() == 0 {
            println!(
                "alloc and drop of 4 KiB with {blocks:6} live blocks: {time:5.0} ns; a million of them add {growth} KiB"
            );
        }
    }
    Ok(())
}
