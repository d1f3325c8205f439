//! Large collectives on the GPU, against the processor's.

use symheap::gpu::{DeviceSlice, Launch};
use symheap::half::{bf16, f16};
use symheap::{Result, SymSlice, World};

use super::{kernel, on_device, pinned};

#[symheap::test(pes = [1, 3])]
#[ignore = "needs a GPU"]
fn kernels_reduce_to_the_same_bits_as_the_host(world: &World) -> Result<()> {
    let (stream, n) = (world.gpu()?.stream()?, world.n_pes());
    let len = 300_001 * n;
    let values = Vec::from_iter(
        (0..len).map(|index| ((index * 31 + world.my_pe() * 17) % 1009) as f32 / 7.0),
    );
    let (source, dest, mut expected) =
        (on_device(world, &values), on_device(world, &values), vec![0.0; len]);

    world.sum_reduce(&mut expected, &values);
    world.sum_reduce(&dest, &source);
    assert!(dest.to_vec() == expected);
    dest.view().fill(0.0);
    stream.sum_reduce(dest.slice(1..), source.slice(1..));
    stream.synchronize()?;
    assert!(dest.to_vec()[1..] == expected[1..] && dest.at(0).read() == 0.0);

    world.sum_exscan(&mut expected, &values);
    world.sum_exscan(&dest, &source);
    assert!(dest.to_vec() == expected);

    world.max_reduce_scatter(&mut expected[..len / n], &values);
    world.max_reduce_scatter(dest.slice(..len / n), &source);
    assert!(dest.to_vec() == expected);

    let mut narrow = Vec::from_iter(values.iter().copied().map(bf16::from_f32));
    let data = on_device(world, &narrow);
    world.sum_reduce_in_place(&mut narrow);
    world.sum_reduce_in_place(&data);
    assert!(data.to_vec() == narrow);
    Ok(())
}

#[symheap::test(pes = [1, 3])]
#[ignore = "needs a GPU"]
fn the_gpu_moves_the_same_data_as_the_host_wherever_each_buffer_lies(world: &World) -> Result<()> {
    const PART: usize = 1001;
    let team = world.split_strided(world.n_pes() - 1, -1, world.n_pes())?.expect("all are members");
    let (me, n) = (team.my_pe(), team.n_pes());
    let (all, room) = (PART * n, 3 * PART * n);
    let values = Vec::from_iter((0..room).map(|index| (index * n + me) as u32));
    let [device, pinned] = [on_device, pinned].map(|make| [(); 2].map(|()| make(world, &values)));
    let counts = Vec::from_iter((0..n).map(|to| (me + to) % 3 * PART / 2));
    // SAFETY: the buffers are on this PE's GPU, and outlive the calls.
    let private =
        |view: SymSlice<u32>| unsafe { DeviceSlice::from_raw_parts(view.as_ptr(), view.len()) };

    let oddities = ["none", "pinned dest", "pinned source", "private dest", "private source"];
    for (oddity, member) in oddities.into_iter().flat_map(|oddity| [(oddity, 0), (oddity, n - 1)]) {
        let mine = if member == me { oddity } else { "none" };
        let dest = if mine == "pinned dest" { &pinned[0] } else { &device[0] };
        let source = if mine == "pinned source" { &pinned[1] } else { &device[1] };
        macro_rules! check {
            ($call:ident($dest_len:expr, $source_len:expr $(, $more:expr)*)) => {{
                let mut expected = vec![0; room];
                _ = team.$call(&mut expected[..$dest_len], &values[..$source_len] $(, $more)*);
                dest.view().fill(0);
                let (to, from) = (dest.slice(..$dest_len), source.slice(..$source_len));
                _ = match mine {
                    "private dest" => team.$call(private(to), from $(, $more)*),
                    "private source" => team.$call(to, private(from) $(, $more)*),
                    _ => team.$call(to, from $(, $more)*),
                };
                assert!(dest.to_vec() == expected, "{}, {oddity} on {member}", stringify!($call));
            }};
        }
        check!(broadcast(all, all, 0));
        check!(broadcast(all, all, n - 1));
        check!(fcollect(all, PART));
        check!(collect(all, counts[0]));
        check!(alltoall(all, all));
        check!(alltoalls(2 * all, 3 * all, 2, 3, PART));
        check!(alltoallv(all, counts.iter().sum::<usize>(), &counts));
    }

    let (data, own) = (&device[0], me * PART..(me + 1) * PART);
    data.view().write(&values);
    team.fcollect(data.slice(..all), data.slice(own));
    assert!(
        data.to_vec()[..all].iter().enumerate().all(|(at, &it)| it as usize == at * n + at / PART)
    );
    Ok(())
}

#[symheap::test(pes = 3)]
#[ignore = "needs a GPU"]
fn a_minimum_or_maximum_with_nan_is_nan(world: &World) -> Result<()> {
    let (stream, least) = (world.gpu()?.stream()?, kernel(world, "least"));
    // Element `i` is NaN on PE `i` alone. The host leaves so many to kernels.
    let values = Vec::from_iter((0..999).map(|i| if i == world.my_pe() { f32::NAN } else { 1.0 }));
    macro_rules! check {
        ($convert:expr) => {{
            let values = Vec::from_iter(values.iter().copied().map($convert));
            let [source, low, high] = [(); 3].map(|()| on_device(world, &values));
            world.min_reduce(&low, &source);
            stream.max_reduce(&high, &source);
            stream.synchronize()?;
            for found in [low, high] {
                assert!(
                    found.to_vec().iter().map(|value| value.is_nan()).eq((0..999).map(|i| i < 3))
                );
            }
        }};
    }
    check!(f16::from_f32);
    check!(bf16::from_f32);
    check!(f32::from);
    check!(f64::from);

    let data = on_device(world, &values);
    // SAFETY: the length is the buffer's.
    unsafe { stream.launch(&least, Launch::new(1, 64), &[&data, &data.len()])? };
    stream.synchronize()?;
    assert!(data.to_vec().iter().map(|value| value.is_nan()).eq((0..999).map(|i| i < 3)));
    Ok(())
}
