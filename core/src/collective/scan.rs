//! Prefix reductions.

use super::reduce::Tile;
use super::round::Small;
use super::{CHUNK, Collective, Reduction, Round};
use crate::gpu::Extent;
use crate::memory::{Local, copy};
use crate::sync::PAYLOAD;
use crate::team::Team;

impl Team {
    /// Folds the `source` of the members before this one, and if `inclusive` its own, into `dest`,
    /// which may be the same buffer. With nothing to fold, the result is zeroes.
    ///
    /// # Safety
    /// Both must be valid for `count` elements.
    #[track_caller]
    pub unsafe fn scan(
        &self,
        call: &'static str,
        dest: Local,
        source: Local,
        reduction: Reduction,
        count: usize,
        inclusive: bool,
    ) {
        let Reduction { element, kernel, .. } = reduction;
        let (size, len) = (element.size, self.bytes(call, element.size, [count, 1]));
        let (collective, extent) = match inclusive {
            true => (Collective::InclusiveScan, Extent::Inclusive),
            false => (Collective::ExclusiveScan, Extent::Exclusive),
        };
        let round = self.begin(call, reduction.call(collective, count));
        // SAFETY: the caller vouches for the buffers, and `in_slices` for what it passes.
        unsafe {
            if self.spread.is_some() {
                round.barrier();
                for first in (0..count).step_by(CHUNK / size) {
                    let (at, count) = (first * size, (CHUNK / size).min(count - first));
                    round.scan_by_messages(
                        dest.skip(at),
                        source.skip(at),
                        reduction,
                        count,
                        inclusive,
                    );
                }
            } else if len <= PAYLOAD {
                let meeting = round.share(source, len);
                match self.my_pe() + usize::from(inclusive) {
                    0 => round.node().copy(dest, Local::private(Small::zeroed().as_ptr()), len),
                    members => round.fold_posts(meeting, members, dest, count, size, kernel),
                }
            } else if !round.fold_on_cards(dest, source, reduction, count, extent) {
                let (mut first, mut second) = (Tile::new(), Tile::new());
                let (mut before, mut after) = (first.ptr(), second.ptr());
                let work = |inputs: &[*mut u8], outputs: &[*mut u8], offset, count| {
                    before.write_bytes(0, count * size);
                    for (member, (input, output)) in inputs.iter().zip(outputs).enumerate() {
                        match member {
                            0 => copy::bytes(after, input.add(offset), count * size),
                            _ => kernel(after, before, input.add(offset), count),
                        }
                        copy::bytes(
                            output.add(offset),
                            if inclusive { after } else { before },
                            count * size,
                        );
                        std::mem::swap(&mut before, &mut after);
                    }
                };
                round.in_slices(dest, source, size, count, work, |dest, output, count| {
                    round.node().copy(dest, output, count * size);
                });
            }
        }
    }
}

impl Round<'_> {
    /// Members of one node need not be consecutive, so all take part, doubling their reach each step.
    unsafe fn scan_by_messages(
        &self,
        dest: Local,
        source: Local,
        reduction: Reduction,
        count: usize,
        inclusive: bool,
    ) {
        let (team, len) = (self.team, count * reduction.element.size);
        let (me, n) = (team.my_pe(), team.n_pes());
        let (with_own, without_own) = (self.stage(len), self.stage(len));
        // SAFETY: the caller vouches for the buffers; stages and messages have `len` bytes.
        unsafe {
            self.node().copy(with_own.local, source, len);
            let (with, without) = (with_own.local.ptr, without_own.local.ptr);
            without.write_bytes(0, len);
            for step in (0..n.next_power_of_two().ilog2()).map(|bit| 1 << bit) {
                if me + step < n {
                    self.send(team.world_pe(me + step), with, len);
                }
                if me >= step {
                    let earlier = self.receive(team.world_pe(me - step), len);
                    (reduction.kernel)(with, earlier.as_ptr(), with, count);
                    match step {
                        1 => copy::bytes(without, earlier.as_ptr(), len),
                        _ => (reduction.kernel)(without, earlier.as_ptr(), without, count),
                    }
                }
            }
            self.node().copy(dest, if inclusive { with_own.local } else { without_own.local }, len);
        }
    }
}
