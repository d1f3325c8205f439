//! Collectives on one node, on each way that data can take: the mailboxes, in place, staged, and by the kernel.

use symheap::{Cmp, Result, World};

/// The elements of a part. The last takes several rounds of staging.
const PARTS: [usize; 5] = [1, 15, 700, 20_001, 70_003];

fn numbers(pe: usize, len: usize) -> Vec<u64> {
    (0..len).map(|at| (pe << 32 | at) as u64).collect()
}

/// Member `i` has a private source if bit `i` of a mix is set, and a private destination by the bit above.
fn check_every_mix(world: &World) -> Result<()> {
    let (me, n) = (world.my_pe(), world.n_pes());
    for (part, mix) in
        PARTS.into_iter().flat_map(|part| [0, 1, 0b110, 0b1111].map(|mix| (part, mix)))
    {
        let (mine, len) = (numbers(me, 2 * n * part), n * part);
        let (symmetric, result) = (world.alloc_from(&mine)?, world.alloc::<u64>(2 * len)?);
        macro_rules! check {
            ($call:ident($to:expr, $from:expr $(, $more:expr)*), $expected:expr) => {
                let mut private = vec![0; $to];
                result.view().write(&vec![0; 2 * len]);
                match mix >> me & 3 {
                    0 => _ = world.$call(result.slice(..$to), symmetric.slice(..$from) $(, $more)*),
                    1 => _ = world.$call(result.slice(..$to), &mine[..$from] $(, $more)*),
                    2 => _ = world.$call(&mut private, symmetric.slice(..$from) $(, $more)*),
                    _ => _ = world.$call(&mut private, &mine[..$from] $(, $more)*),
                }
                let got = if mix >> me & 2 == 0 { result.slice(..$to).to_vec() } else { private };
                assert!(got.into_iter().eq($expected), "{} of {part}, mix {mix:b}", stringify!($call));
            };
        }
        let of = |pe: usize, at: usize| (pe << 32 | at) as u64;
        let sum = |pes: usize, at| (0..pes).map(|pe| of(pe, at)).sum::<u64>();
        check!(fcollect(len, part), (0..len).map(|at| of(at / part, at % part)));
        check!(alltoall(len, len), (0..len).map(|at| of(at / part, me * part + at % part)));
        let strided = |at: usize| {
            if at % 2 == 1 { 0 } else { of(at / 2 / part, 2 * (me * part + at / 2 % part)) }
        };
        check!(alltoalls(2 * len, 2 * len, 2, 2, part), (0..2 * len).map(strided));
        // Member `i` sends all of its share to the next one, and nothing to the others.
        let (share, before) = (|pe| part / (pe + 1), (me + n - 1) % n);
        let counts =
            Vec::from_iter((0..n).map(|to| if to == (me + 1) % n { share(me) } else { 0 }));
        check!(alltoallv(share(before), share(me), &counts), numbers(before, share(before)));
        let joined = Vec::from_iter((0..n).flat_map(|pe| numbers(pe, share(pe))));
        check!(collect(joined.len(), share(me)), joined.iter().copied());
        check!(sum_reduce(len, len), (0..len).map(|at| sum(n, at)));
        check!(sum_exscan(len, len), (0..len).map(|at| sum(me, at)));
        check!(sum_reduce_scatter(part, len), (0..part).map(|at| sum(n, me * part + at)));
    }
    Ok(())
}

#[symheap::test(pes = [1, 2, 3])]
fn members_may_differ_in_their_kind_of_buffer(world: &World) -> Result<()> {
    check_every_mix(world)
}

/// One PE gets what a container's filter, or Yama, would answer.
#[symheap::test(pes = 2)]
fn long_private_parts_arrive_where_the_kernel_refuses_to_copy_them(world: &World) -> Result<()> {
    let step = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 1, libc::SYS_process_vm_readv as u32),
        step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32),
        step(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let filter = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    if world.my_pe() == 1 {
        rustix::thread::set_no_new_privs(true).unwrap();
        // SAFETY: the filter is valid, and binds only this thread of this PE.
        let code = unsafe {
            libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const filter)
        };
        assert_eq!(code, 0);
    }
    check_every_mix(world)
}

#[symheap::test(pes = [2, 3])]
fn an_all_to_all_may_write_its_own_source(world: &World) -> Result<()> {
    let (me, n) = (world.my_pe(), world.n_pes());
    for part in PARTS {
        let both = world.alloc_from(&numbers(me, n * part))?;
        world.alltoall(&both, &both);
        let expected = (0..n).flat_map(|pe| numbers(pe, (me + 1) * part).split_off(me * part));
        assert!(expected.eq(both.to_vec()), "{part}");
    }
    Ok(())
}

#[symheap::test(pes = [2, 3], check)]
fn the_root_of_a_small_broadcast_waits_for_nobody(world: &World) -> Result<()> {
    let (flag, n) = (world.alloc::<usize>(1)?, world.n_pes());
    for round in 1..=300 {
        let root = round / 7 % n;
        if world.my_pe() != root && round % 5 == 0 {
            // In the middle of its seven, the root can be three calls ahead.
            let lead = if (1..5).contains(&(round % 7)) { 2 } else { 0 };
            world.wait_until(flag.at(0), Cmp::Ge, round + lead);
        }
        assert_eq!(world.broadcast_value(round + world.my_pe(), root), round + root);
        if world.my_pe() == root {
            (0..n).for_each(|pe| world.atomic_max(flag.at(0), round, pe));
        }
    }
    world.barrier_all();
    Ok(())
}
