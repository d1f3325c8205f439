//! Each failure ends the job with its cause.

use symheap::gpu::Launch;
use symheap::{AllocOptions, Cmp, ErrorKind, HeapKind, Result, World};

use super::{kernel, on_device};

fn store_at(world: &World, index: usize, pe: i32) -> Result<()> {
    let (stream, store_at, word) =
        (world.gpu()?.stream()?, kernel(world, "store_at"), on_device(world, &[0_i64]));
    if world.my_pe() == 0 {
        // SAFETY: the device library checks the index and the PE.
        unsafe { stream.launch(&store_at, Launch::new(4, 128), &[&word, &index, &pe])? };
    }
    stream.barrier();
    stream.synchronize()
}

#[symheap::test(pes = 2)]
#[ignore = "needs a GPU"]
#[should_panic(expected = "symheap: PE 0: a kernel's p to PE 7, but the job has 2 PEs")]
fn a_bad_pe_in_a_kernel(world: &World) -> Result<()> {
    store_at(world, 0, 7)
}

#[symheap::test(pes = 2)]
#[ignore = "needs a GPU"]
#[should_panic(expected = "which is not symmetric: it is not within the device or pinned heap")]
fn an_address_past_the_heap_in_a_kernel(world: &World) -> Result<()> {
    store_at(world, 1 << 40, 1)
}

#[symheap::test(pes = 1)]
#[ignore = "needs a GPU"]
#[should_panic(expected = "unspecified launch failure")]
fn a_kernels_fault_is_in_the_drivers_words(world: &World) -> Result<()> {
    let gpu = world.gpu()?;
    let (stream, module) =
        (gpu.stream()?, gpu.compile(r#"extern "C" __global__ void k() { __trap(); }"#)?);
    // SAFETY: the kernel has no parameters.
    unsafe { stream.launch(&module.kernel("k")?, Launch::new(1, 1), &[])? };
    stream.synchronize()
}

#[symheap::test(pes = [2, 3])]
#[ignore = "needs a GPU"]
#[should_panic(
    expected = "collectives do not match: PE 0 called sum_reduce on 4 elements of 4 bytes from offset 0 to offset 0 on a stream, but PE 1 called max_reduce on 4"
)]
fn a_sum_against_a_maximum_on_streams(world: &World) -> Result<()> {
    let (stream, data) = (world.gpu()?.stream()?, on_device(world, &[1; 4]));
    stream.barrier();
    if world.my_pe() == 1 {
        stream.max_reduce(&data, &data)
    } else {
        stream.sum_reduce(&data, &data)
    }
    stream.synchronize()
}

#[symheap::test(pes = 2)]
#[ignore = "needs a GPU"]
#[should_panic(
    expected = "with root 0 from offset 0 to offset 0 on a stream, but PE 1 called broadcast on 4 elements of 4 bytes with root 1"
)]
fn two_roots_in_graphs_on_a_team(world: &World) -> Result<()> {
    let team = world.split(Some(0), 0)?.expect("all have a colour");
    let (stream, data) = (world.gpu()?.stream()?.on(&team), on_device(world, &[1; 4]));
    let graph = stream.capture(|| stream.broadcast(&data, &data, world.my_pe()))?;
    // SAFETY: the buffer and the team outlive the replay.
    unsafe { stream.replay(&graph)? };
    stream.synchronize()
}

#[symheap::test(pes = 2)]
#[ignore = "needs a GPU"]
#[should_panic(
    expected = "PE 0 called barrier on a stream, but PE 1 called fcollect on 1 elements"
)]
fn a_mismatch_on_a_team_that_is_then_dropped(world: &World) -> Result<()> {
    let (stream, data) = (world.gpu()?.stream()?, on_device(world, &[1; 3]));
    let on_team = stream.on(&world.split(Some(0), 0)?.expect("all have a colour"));
    if world.my_pe() == 0 {
        on_team.barrier()
    } else {
        on_team.fcollect(data.slice(1..), data.slice(..1))
    }
    drop(on_team);
    stream.synchronize()
}

#[symheap::test(pes = 2)]
#[ignore = "needs a GPU"]
#[should_panic(expected = "collectives do not match: the kernels of PE 0 and PE 1 differ")]
fn a_sum_against_a_maximum_in_kernels(world: &World) -> Result<()> {
    let (stream, data) = (world.gpu()?.stream()?, on_device(world, &[1]));
    // SAFETY: the kernel takes one `int`.
    unsafe { stream.launch(&kernel(world, "sum_or_max"), Launch::new(1, 32), &[&data])? };
    stream.synchronize()
}

#[symheap::test(pes = 3, timeout = 60)]
#[ignore = "needs a GPU"]
#[should_panic(expected = "PE 1 ")]
fn a_dead_pe_ends_those_whose_streams_wait_for_it(world: &World) -> Result<()> {
    let (stream, never) = (world.gpu()?.stream()?, on_device(world, &[0_u64]));
    match world.my_pe() {
        0 => stream.barrier(),
        2 => stream.signal_wait_until(never.at(0), Cmp::Lt, 0),
        _ => {}
    }
    world.sync_all();
    if world.my_pe() == 1 {
        std::process::abort();
    }
    stream.synchronize()
}

#[symheap::test(pes = 2, timeout = 60)]
#[ignore = "needs a GPU"]
#[should_panic(expected = "PE 1 ")]
fn a_dead_pe_ends_those_whose_kernels_wait_for_it(world: &World) -> Result<()> {
    let (stream, data) = (world.gpu()?.stream()?, on_device(world, &[1]));
    let sum = kernel(world, "sum_or_max");
    if world.my_pe() == 0 {
        // SAFETY: the kernel takes one `int`.
        unsafe { stream.launch(&sum, Launch::new(1, 32), &[&data])? };
    }
    world.sync_all();
    if world.my_pe() == 1 {
        std::process::abort();
    }
    stream.synchronize()
}

#[symheap::test(pes = 1)]
#[ignore = "needs a GPU"]
fn bad_source_and_names_get_the_compilers_and_drivers_words(world: &World) -> Result<()> {
    let gpu = world.gpu()?;
    let error = gpu.compile("extern \"C\" __global__ void broken() { undeclared(); }").unwrap_err();
    assert!(error.kind() == ErrorKind::Gpu && error.to_string().contains("undeclared"), "{error}");
    let error = gpu.compile("int\0").unwrap_err();
    assert_eq!(error.to_string(), "cannot compile a source that holds a NUL byte");

    let module = gpu.compile("extern \"C\" __global__ void idle() {}")?;
    let error = module.kernel("other").unwrap_err().to_string();
    assert!(
        error
            .starts_with("cannot find the kernel \"other\", which must be declared extern \"C\": "),
        "{error}"
    );
    // SAFETY: the kernel has no parameters.
    let error = unsafe { gpu.stream()?.launch(&module.kernel("idle")?, Launch::new(1, 5000), &[]) }
        .unwrap_err();
    assert!(error.to_string().contains("LaunchKernel: "), "{error}");
    Ok(())
}

#[symheap::test(pes = 1)]
#[ignore = "needs a GPU"]
fn a_stream_refuses_what_it_cannot_do(world: &World) -> Result<()> {
    let (stream, words) = (world.gpu()?.stream()?, on_device(world, &[0_u128; 2]));
    let on_host = world.alloc_with::<u128>(2, AllocOptions::new().heap(HeapKind::Host))?;
    let refuses = |expected: &str, call: &dyn Fn()| {
        let payload = std::panic::catch_unwind(std::panic::AssertUnwindSafe(call)).unwrap_err();
        assert_eq!(payload.downcast_ref::<String>(), Some(&format!("PE 0: {expected}")));
    };
    let host_heap = "with a buffer in the host heap, but the GPU needs device or pinned memory";
    refuses(&format!("put {host_heap}"), &|| stream.put(&on_host, &words, 0));
    refuses(&format!("get {host_heap}"), &|| stream.get(&on_host, &words, 0));
    refuses("put to PE 1, but the job has 1 PE", &|| stream.put(&words, &words, 1));
    refuses("broadcast from PE 3, but the job has 1 PE", &|| stream.broadcast(&words, &words, 3));
    refuses("sum_reduce needs 2 elements in `source`, but that has 1", &|| {
        stream.sum_reduce(&words, words.at(0))
    });
    refuses("alltoalls with stride 0, but it must be at least 1", &|| {
        stream.alltoalls(&words, &words, 0, 1, 1)
    });
    refuses(
        "atomic_compare_swap on 16 bytes of device memory, but that needs host memory",
        &|| {
            stream.atomic_compare_swap(words.at(0), words.at(1), 0, 1, 0);
        },
    );
    stream.barrier();
    stream.synchronize()
}

#[symheap::test(pes = 1)]
#[ignore = "needs a GPU"]
#[should_panic(expected = "PE 0: get with memory of another job")]
fn a_stream_refuses_the_memory_of_another_job(world: &World) {
    let old = on_device(world, &[0_u64]);
    world.clone().finish();
    let new = symheap::Builder::new().start().unwrap();
    new.gpu().unwrap().stream().unwrap().get(&old, &on_device(&new, &[0_u64]), 0);
}
