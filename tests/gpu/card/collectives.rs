//! Large folds by kernels, against the processor's.

use symheap::half::bf16;
use symheap::{Result, World};

use super::on_device;

#[symheap::test(pes = [1, 3])]
#[ignore = "needs a card"]
fn kernels_fold_to_the_same_bits_as_the_host(world: &World) -> Result<()> {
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
