//! The messages for the mistakes that kernels report.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::{HEAPS, Peers, atomics};
use crate::backend::gpu::device::layout::MAX_LOCAL_PES;
use crate::base::{Misuse, lock};
use crate::memory::describe_overrun;

/// The name and the preposition for each `Access` of `state.hpp`.
const CALLS: [(&str, &str); 7] = [
    ("put", "to"),
    ("get", "from"),
    ("p", "to"),
    ("g", "from"),
    ("atomic", "on"),
    ("broadcast", "from"),
    ("call", "on"),
];

impl Peers {
    /// The numbers are those of `Mistake` in `state.hpp`.
    pub(super) fn find_mistake(&self) -> Option<String> {
        let record = &self.block(self.node.me).mistake;
        // Pairs with the fence after the kernel has written the details.
        let number = record[0].load(Acquire).checked_sub(1)?;
        let [a, b, c, d] = [1, 2, 3, 4].map(|index| record[index].load(Relaxed).cast_signed());
        let me = self.node.world_pes[self.node.me];
        let mistake = match number {
            _ if self.node.world_pes.len() > MAX_LOCAL_PES => {
                format!(" communicates, but its node has more than {MAX_LOCAL_PES} PEs")
            }
            0 | 1 => format!(
                "'s {}",
                Misuse::no_such_pe(CALLS[a as usize], b as usize, number == 0, c as usize)
            ),
            2 => format!(
                "'s {}",
                self.describe_address(CALLS[a as usize], b, c as usize, d as usize)
            ),
            3 => format!(" uses a misaligned word of {b} bytes at {a:#x}"),
            4 => " uses a team that is invalid or has been destroyed".into(),
            5 => {
                format!(" uses a team of {a} PEs that was made while a member had too many others")
            }
            6 => " uses a context that is invalid or that the host made".into(),
            7 => format!(" passes {a}, which is no comparison"),
            8 => format!(" passes {a}, which is no signal operation"),
            9 => format!(" is refused: {}", atomics::conflict(a as usize, b as usize, c as usize)),
            10 => format!(" in alltoallv sends {a} elements to PE {b}, which expects {c}"),
            11 => " reaches another node, but it was compiled with SYMHEAP_ONE_NODE".into(),
            _ => {
                let (first, second) = (a.min(me as i64), a.max(me as i64));
                return Some(format!(
                    "collectives do not match: the kernels of PE {first} and PE {second} differ in \
                     the collective, or in its type, count or root"
                ));
            }
        };
        Some(format!("PE {me}: a kernel{mistake}"))
    }

    fn describe_address(
        &self,
        (call, towards): (&str, &str),
        pe: i64,
        at: usize,
        len: usize,
    ) -> String {
        let heaps = lock(&self.published).heaps;
        let overrun = heaps.iter().zip(HEAPS).find_map(|(heap, id)| {
            let (offset, size) =
                heap.as_ref().map(|heap| (at.wrapping_sub(heap.base), heap.size))?;
            (offset < size).then(|| describe_overrun(&id, size, 0, offset, len))
        });
        match overrun {
            Some(overrun) => format!("{call} {towards} {overrun} on PE {pe}"),
            None => format!(
                "{call} on address {at:#x}, which is not symmetric: it is not within the device or pinned heap"
            ),
        }
    }
}
