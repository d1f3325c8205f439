//! A part of every member's data to each member. Each fetches its own parts, beginning with itself
//! so that they do not all turn to the same member at once.

use super::{Call, Collective, Element, Round, mix};
use crate::memory::{Dim, Grid, Local, Pattern};
use crate::team::Team;

impl Team {
    /// Sends part `j` of member `i`'s `source` to part `i` of member `j`'s `dest`. A part has `count`
    /// elements. `strides` are the distances between elements in `dest` and in `source`.
    ///
    /// # Safety
    /// Each buffer must be valid for a part for each member, at its stride.
    #[track_caller]
    pub unsafe fn alltoall(
        &self,
        call: &'static str,
        dest: Local,
        source: Local,
        strides: [usize; 2],
        element: Element,
        count: usize,
    ) {
        if strides.contains(&0) {
            self.job().refuse(format_args!("{call} with a stride of 0"));
        }
        let all = self.bytes(call, 1, [count, self.n_pes()]);
        strides.iter().for_each(|&stride| _ = self.bytes(call, element.size, [all, stride]));
        let detail = mix(strides[0] as u64, strides[1] as u64);
        let round =
            self.begin(call, Call { detail, ..Call::on(Collective::Alltoall, element, count) });
        // SAFETY: the caller vouches for the buffers.
        unsafe { round.transpose(dest, source, strides, element.size, count) };
    }

    /// Sends the next `counts[j]` elements of `source` to member `j`, which joins what it gets in the
    /// members' order. `dest` is told the total count and gives the place for it. Returns the count
    /// that came from each member.
    ///
    /// # Safety
    /// `source` must be valid for all `counts`, and what `dest` gives for the total.
    #[track_caller]
    pub unsafe fn alltoallv<'a>(
        &self,
        call: &'static str,
        dest: impl FnOnce(usize) -> Local<'a>,
        source: Local,
        element: Element,
        counts: &[usize],
    ) -> Vec<usize> {
        let (n, size) = (self.n_pes(), element.size);
        if counts.len() != n {
            self.job().refuse(format_args!(
                "{call} with {} counts, but the team has {n} PEs",
                counts.len()
            ));
        }
        let len =
            self.bytes(call, size, [counts.iter().copied().fold(0, usize::saturating_add), 1]);
        let round =
            self.begin(call, Call { element: Some(element), ..Call::of(Collective::Alltoallv) });

        let sent: Vec<_> =
            with_starts(counts.iter().copied()).map(|(start, count)| [start, count, len]).collect();
        let mut coming = vec![[0_usize; 3]; n];
        let (to, from) = (Local::private(coming.as_mut_ptr()), Local::private(sent.as_ptr()));
        // SAFETY: both tables have an entry for each member.
        unsafe { round.transpose(to, from, [1, 1], size_of::<[usize; 3]>(), 1) };
        let counts: Vec<_> = coming.iter().map(|[_, count, _]| *count).collect();
        let longest = coming.iter().map(|[.., len]| *len).max().unwrap_or(0);
        let dest =
            round.without_unwinding(|| dest(counts.iter().copied().fold(0, usize::saturating_add)));
        let starts: Vec<_> = with_starts(counts.iter().copied()).map(|(start, _)| start).collect();

        // SAFETY: the caller vouches for the buffers, and each fetch takes what its member announced.
        unsafe {
            let offer = round.offer(source, len, longest);
            for member in (self.my_pe()..n).chain(0..self.my_pe()) {
                let [start, count, _] = coming[member];
                offer.fetch(
                    member,
                    start * size,
                    Pattern::Run(count * size),
                    dest.skip(starts[member] * size),
                );
            }
            offer.close();
        }
        counts
    }
}

fn with_starts(counts: impl Iterator<Item = usize>) -> impl Iterator<Item = (usize, usize)> {
    counts.scan(0, |next, count| Some((std::mem::replace(next, *next + count), count)))
}

impl Round<'_> {
    unsafe fn transpose(
        &self,
        dest: Local,
        source: Local,
        strides: [usize; 2],
        size: usize,
        count: usize,
    ) {
        let (me, n) = (self.team.my_pe(), self.team.n_pes());
        if count == 0 || size == 0 {
            return self.barrier();
        }
        let [dest_step, source_step] = strides.map(|stride| stride * size);
        let dim = Dim { count, remote: source_step, local: dest_step.cast_signed() };
        let part = Grid::new(size, std::iter::once(dim)).expect("the sizes have been checked");
        let len = (n * count - 1) * source_step + size;
        // SAFETY: the caller vouches for the buffers, and all members offer as much.
        unsafe {
            let offer = self.offer(source, len, len);
            for member in (me..n).chain(0..me) {
                offer.fetch(
                    member,
                    me * count * source_step,
                    part.pattern(),
                    dest.skip(member * count * dest_step),
                );
            }
            offer.close();
        }
    }
}
