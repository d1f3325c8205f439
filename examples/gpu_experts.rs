//! The dispatch and combine of a mixture-of-experts layer, in bf16. Each token goes to the experts that it
//! has chosen, on any PE, and their results come back to be weighted and summed. Kernels do all of it, and
//! one graph is replayed for rounds whose PEs have different numbers of tokens. An expert here only scales
//! its input. The result equals the processor's, bit for bit.
//!
//! Arguments: the most tokens on a PE, their length, and the rounds. It needs feature `cuda` or `hip`.

mod arguments;

use symheap::gpu::Launch;
use symheap::half::bf16;
use symheap::{Builder, HeapKind};

const TOP_K: usize = 2;
const EXPERTS_ON_A_PE: usize = 4;

/// One element of a token, after the layer.
fn on_host(element: bf16, experts: &[u32]) -> bf16 {
    let result = |expert: u32| bf16::from_f32(element.to_f32() * (expert + 2) as f32).to_f32();
    bf16::from_f32(
        experts.iter().enumerate().map(|(k, &expert)| result(expert) / (2 << k) as f32).sum(),
    )
}

fn main() -> symheap::Result<()> {
    let [most, hidden, rounds] = arguments::sizes([("tokens", 64), ("length", 512), ("rounds", 5)]);
    Builder::new().heap(HeapKind::Device).run(|world| {
        let (me, n, choices) = (world.my_pe(), world.n_pes(), most * TOP_K);
        let sizes = format!("constexpr unsigned TOP_K = {TOP_K}, EXPERTS_ON_A_PE = {EXPERTS_ON_A_PE}, CHOICES = {choices}, HIDDEN = {hidden};\n");
        let gpu = world.gpu()?;
        let (module, stream) = (gpu.compile(&(sizes + include_str!("gpu_experts.cu")))?, gpu.stream()?);
        let (dispatch, apply, combine) = (module.kernel("dispatch")?, module.kernel("apply_experts")?, module.kernel("combine")?);

        // Each PE has room in every inbox for all its choices.
        let (batch, tokens) = (world.alloc::<u32>(2 + choices)?, world.alloc::<bf16>(most * hidden)?);
        let (inbox, labels) = (world.alloc::<bf16>(n * choices * hidden)?, world.alloc::<u32>(n * choices)?);
        let (results, counts, returned) = (world.alloc::<bf16>(choices * hidden)?, world.alloc::<u64>(n)?, world.alloc::<u64>(1)?);

        let (by_pe, mut launched) = (Launch::new(n.try_into()?, 128), Ok(()));
        // SAFETY: these are the kernels' parameters, with the sizes that they were compiled for.
        let layer = stream.capture(|| unsafe {
            launched = (stream.launch(&dispatch, by_pe, &[&batch, &tokens, &inbox, &labels, &counts]))
                .and(stream.launch(&apply, by_pe, &[&batch, &inbox, &labels, &counts, &results, &returned]))
                .and(stream.launch(&combine, Launch::new(8, 128), &[&batch, &results, &returned, &tokens]));
        })?;
        launched?;

        let (mut random, mut routed) = (fastrand::Rng::with_seed(me as u64), 0);
        for round in 1..=rounds as u32 {
            // The first experts are the most popular.
            let (count, experts) = (random.usize(..=most), (n * EXPERTS_ON_A_PE) as u32);
            let chosen = Vec::from_iter((0..choices).map(|_| random.u32(..experts).min(random.u32(..experts))));
            let input = Vec::from_iter((0..most * hidden).map(|_| bf16::from_f32(random.f32() - 0.25)));
            batch.view().write(&[&[round, count as u32], &chosen[..]].concat());
            tokens.view().write(&input);
            world.quiet();

            // SAFETY: the buffers outlive the loop.
            unsafe { stream.replay(&layer)? };
            stream.synchronize()?;

            let expected = (0..count * hidden).map(|at| on_host(input[at], &chosen[at / hidden * TOP_K..][..TOP_K]));
            assert!(tokens.slice(..count * hidden).to_vec().into_iter().eq(expected), "round {round} differs from the processor's");
            routed += count;
        }
        let routed = world.sum_reduce_value(routed);
        if me == 0 {
            println!("{routed} tokens went through {} experts on {n} PEs in {rounds} rounds, and equal the processor's", n * EXPERTS_ON_A_PE);
        }
        Ok(())
    })
}
