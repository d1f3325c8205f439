//! What takes the proxy or the inbox, when `on_nodes` runs it on several nodes.

use symheap::gpu::Launch;
use symheap::{Cmp, Result, Signal, World};

use super::{kernel, neighbours, on_device, pinned};

/// More workgroups than the GPU holds at once.
fn too_many() -> u32 {
    if std::env::var_os("SIMULATED_GPU").is_some() { 12 } else { 1200 }
}

#[symheap::test(pes = 2)]
#[ignore = "needs a GPU"]
fn a_full_queue_holds_up_a_full_grid_and_drops_nothing(world: &World) -> Result<()> {
    const LEN: usize = 300_000;
    let (stream, scatter, previous) =
        (world.gpu()?.stream()?, kernel(world, "scatter"), neighbours(world)[1]);
    for place in [on_device::<u64>, pinned] {
        let (table, arrived) = (place(world, &[0; LEN]), place(world, &[0]));
        // SAFETY: the length is the table's.
        unsafe {
            stream.launch(&scatter, Launch::new(too_many(), 256), &[&table, &LEN, &arrived])?
        };
        world.wait_until(arrived.at(0), Cmp::Eq, too_many().into());
        let table = table.to_vec();
        assert!((0..LEN).all(|i| table[i * 7919 % LEN] == !(i + previous) as u64));
        stream.synchronize()?;
    }
    Ok(())
}

#[symheap::test(pes = 2)]
#[ignore = "needs a GPU"]
fn payloads_of_every_length_go_round_the_queue(world: &World) -> Result<()> {
    const SHARE: usize = 600;
    let (stream, echo) = (world.gpu()?.stream()?, kernel(world, "echo_runs"));
    let (area, wrong) = (pinned(world, &vec![0_u8; 1024 * SHARE]), on_device(world, &[0_u32]));
    // SAFETY: each thread has its share of the area.
    unsafe { stream.launch(&echo, Launch::new(8, 128), &[&area, &SHARE, &8, &wrong])? };
    stream.synchronize()?;
    assert_eq!(wrong.at(0).read(), 0);
    Ok(())
}

#[symheap::test(pes = 2)]
#[ignore = "needs a GPU"]
fn full_grids_and_hosts_draw_each_ticket_once(world: &World) -> Result<()> {
    const BY_HOST: u64 = 20;
    let (stream, draw, n) =
        (world.gpu()?.stream()?, kernel(world, "draw_everywhere"), world.n_pes() as u64);
    for place in [on_device::<u64>, pinned] {
        let (counter, total) = (place(world, &[0]), on_device(world, &[0_u64]));
        let workgroups = too_many().min(300);
        // SAFETY: the kernel takes two words.
        unsafe { stream.launch(&draw, Launch::new(workgroups, 1024), &[&counter, &total])? };
        let next = neighbours(world)[0];
        let by_host: u64 = (0..BY_HOST).map(|_| world.atomic_fetch_inc(counter.at(0), next)).sum();
        stream.synchronize()?;
        let (sum, tickets) = (
            world.sum_reduce_value(by_host + total.at(0).read()),
            2 * u64::from(workgroups) * n + BY_HOST,
        );
        assert_eq!((counter.at(0).read(), sum), (tickets, n * tickets * (tickets - 1) / 2));
    }
    Ok(())
}

/// On one node the host would need room on the GPU for all but the words.
#[symheap::test(pes = 2)]
#[ignore = "needs a GPU"]
fn data_reaches_a_full_grid_before_its_signal(world: &World) -> Result<()> {
    const LEN: usize = 90_001;
    let (stream, wait) = (world.gpu()?.stream()?, kernel(world, "await_bytes"));
    let data = Vec::from_iter((0..LEN).map(|i| (i % 251 + 1) as u8));
    let (bytes, expected, words) =
        (on_device(world, &[0_u8; LEN]), on_device(world, &data), on_device(world, &[0_u64; 3]));
    let elsewhere = (0..world.n_pes()).find(|&pe| world.translate(pe, world.node()).is_none());
    if world.my_pe() == 0 {
        // SAFETY: the length is that of both buffers.
        unsafe {
            stream.launch(
                &wait,
                Launch::new(too_many(), 1024),
                &[&bytes, &expected, &LEN, &words],
            )?
        };
    }
    let sender = world.broadcast_value(elsewhere.unwrap_or(0), 0);
    if world.my_pe() == sender {
        while world.g(words.at(2), 0) == 0 {}
        if sender == 0 {
            world.put_signal(&bytes, &data, words.at(0), Signal::Set(1), 0);
        } else {
            world.put(bytes.slice(..80_000), &data[..80_000], 0);
            (80_000..80_002).for_each(|i| world.iput(bytes.slice(i..), &data[i..], 2, 2, 5000, 0));
            world.put_signal(
                bytes.slice(LEN - 1..),
                &data[LEN - 1..],
                words.at(0),
                Signal::Add(1),
                0,
            );
        }
    }
    stream.synchronize()?;
    assert_eq!(words.at(1).read(), 0);
    Ok(())
}

#[symheap::test(pes = 2)]
#[ignore = "needs a GPU"]
fn any_memory_of_a_kernel_can_be_the_local_side(world: &World) -> Result<()> {
    const LEN: usize = 9999;
    let (stream, pass) = (world.gpu()?.stream()?, kernel(world, "pass_through"));
    for place in [on_device::<i32>, pinned] {
        let (data, back) = (place(world, &[0; LEN]), place(world, &[0; LEN]));
        // SAFETY: the length is that of both buffers.
        unsafe { stream.launch(&pass, Launch::new(1, 96), &[&data, &back, &LEN])? };
        stream.synchronize()?;
        assert!(
            back.to_vec()
                .into_iter()
                .eq((0..LEN).map(|i| (world.my_pe() * 100_000 + i + 3) as i32))
        );
    }
    Ok(())
}

#[symheap::test(pes = 2)]
#[ignore = "needs a GPU"]
fn a_kernels_stores_are_complete_when_its_stream_goes_on(world: &World) -> Result<()> {
    let (stream, store, next) =
        (world.gpu()?.stream()?, kernel(world, "store_and_end"), neighbours(world)[0]);
    let (word, seen) = (pinned(world, &[0_i64]), pinned(world, &[0_i64]));
    for round in 1..=50_i64 {
        // SAFETY: the kernel takes a word and a value.
        unsafe { stream.launch(&store, Launch::new(1, 1), &[&word, &round])? };
        if round % 2 == 0 {
            stream.get(&seen, &word, next);
        }
        stream.synchronize()?;
        assert_eq!((world.g(word.at(0), next), seen.at(0).read()), (round, round / 2 * 2));
    }
    Ok(())
}

#[symheap::test(pes = 2)]
#[ignore = "needs a GPU"]
fn the_collectives_of_host_stream_and_kernel_overlap(world: &World) -> Result<()> {
    let (gpu, sum_twice, n) = (world.gpu()?, kernel(world, "sum_twice"), world.n_pes());
    let streams = [gpu.stream()?, gpu.stream()?];
    let (by_stream, by_kernel) =
        (on_device(world, &[1_usize; 700]), on_device(world, &[1.0_f64; 700]));
    // The PEs begin the three in different orders.
    for step in 0..3 {
        match (step + world.my_pe()) % 3 {
            0 => streams[0].sum_reduce(&by_stream, &by_stream),
            // SAFETY: the length is the buffer's.
            1 => unsafe {
                streams[1].launch(
                    &sum_twice,
                    Launch::new(1, 64),
                    &[&by_kernel, &by_kernel.len(), world],
                )?
            },
            _ => assert_eq!(world.sum_reduce_value(1), n),
        }
    }
    streams.iter().try_for_each(|stream| stream.synchronize())?;
    assert!(by_stream.to_vec() == [n; 700] && by_kernel.to_vec() == [(n * n) as f64; 700]);
    Ok(())
}

#[symheap::test(pes = 2)]
#[ignore = "needs a GPU"]
fn graphs_that_are_dropped_leave_room_for_more(world: &World) -> Result<()> {
    let (stream, word, next) =
        (world.gpu()?.stream()?, pinned(world, &[0_u64]), neighbours(world)[0]);
    // Together they have more operations than the proxy can hold.
    for _ in 0..27 {
        stream.capture(|| (0..10_000).for_each(|_| stream.p(word.at(0), 1, next)))?;
    }
    let graph = stream.capture(|| stream.atomic_add(word.at(0), 2, next))?;
    // SAFETY: the word outlives the replays.
    (0..3).try_for_each(|_| unsafe { stream.replay(&graph) })?;
    stream.barrier();
    stream.synchronize()?;
    assert_eq!(word.at(0).read(), 6);
    Ok(())
}

#[symheap::test(pes = 72, timeout = 300)]
#[ignore = "needs a GPU"]
fn a_node_may_have_more_than_64_pes(world: &World) -> Result<()> {
    let (stream, n) = (world.gpu()?.stream()?, world.n_pes());
    let (store, sum_twice) = (kernel(world, "store_and_end"), kernel(world, "sum_twice"));
    let (word, data) = (on_device(world, &[0_i64]), on_device(world, &[1.0_f64; 2000]));
    // SAFETY: these are the kernels' parameters.
    unsafe {
        stream.launch(&store, Launch::new(1, 1), &[&word, &(world.my_pe() as i64)])?;
        stream.launch(&sum_twice, Launch::new(1, 32), &[&data, &data.len(), world])?;
    }
    stream.sum_reduce(&data, &data);
    stream.synchronize()?;
    assert!(
        word.at(0).read() == neighbours(world)[1] as i64
            && data.to_vec() == [n.pow(3) as f64; 2000]
    );
    Ok(())
}
