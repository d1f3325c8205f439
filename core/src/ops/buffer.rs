//! Checks that the caller's buffers are long enough, and that its strides make sense.

use crate::base::{Checked, Misuse, misuse};
use crate::memory::{Dim, Grid, Local, Pattern, highest};

/// A buffer as a front end was given it.
#[derive(Clone, Copy)]
pub struct CallerBuffer<'a> {
    /// Where it begins.
    pub local: Local<'a>,
    /// Its length in elements, if the language knows that. Otherwise a symmetric buffer ends with
    /// its segment, a null one is empty, and the caller vouches for any other.
    pub len: Option<usize>,
}

impl<'a> CallerBuffer<'a> {
    /// Its start, if it has `count` elements of `size` bytes. `name` is the argument's.
    #[inline(always)]
    pub fn at_least(self, call: &str, name: &str, count: usize, size: usize) -> Checked<Local<'a>> {
        let bytes = count.saturating_mul(size);
        match (self.len, self.local.addr) {
            (Some(len), _) => check_len(call, name, len.min(count), count)?,
            (None, Some(at)) if at.local(bytes).is_none() => {
                let (start, end) = (at.offset, at.offset.saturating_add(bytes));
                let (segment, size) = (at.region.id(), at.region.own().1);
                return misuse!(
                    "{call} with bytes {start}..{end} of the {segment}, which has {size} bytes"
                );
            }
            (None, None) if self.local.ptr.is_null() && bytes > 0 => {
                return misuse!("{call} with a null pointer for its buffer");
            }
            (None, _) => {}
        }
        Ok(self.local)
    }

    /// [`Self::at_least`], where a known length must be no greater either.
    #[inline(always)]
    pub fn exactly(self, call: &str, name: &str, needed: usize, size: usize) -> Checked<Local<'a>> {
        match self.len {
            Some(len) => check_len(call, name, len, needed).map(|()| self.local),
            None => self.at_least(call, name, needed, size),
        }
    }
}

/// Checks that the argument `name` has exactly `needed` elements.
#[inline(always)]
pub fn check_len(call: &str, name: &str, len: usize, needed: usize) -> Checked<()> {
    #[cold]
    fn wrong(call: &str, name: &str, len: usize, needed: usize) -> Misuse {
        Misuse::new(format_args!("{call} needs {needed} elements in {name}, but that has {len}"))
    }
    if len == needed { Ok(()) } else { Err(wrong(call, name, len, needed)) }
}

/// Checks that the argument `name`, of `len` elements, has one at each of `indices`.
#[inline]
pub fn check_indices(call: &str, name: &str, len: usize, indices: &[usize]) -> Checked<()> {
    match highest(indices).filter(|&index| index >= len) {
        Some(index) => misuse!("{call} with index {index}, but {name} has {len} elements"),
        None => Ok(()),
    }
}

/// The length of each PE's part in an all-to-all whose `dest` and `source` have these lengths.
#[inline]
pub fn equal_parts(call: &str, [dest, source]: [usize; 2], pes: usize) -> Checked<usize> {
    check_len(call, "`dest`", dest, source)?;
    if !source.is_multiple_of(pes) {
        return misuse!("{call} with {source} elements, which are no equal parts for {pes} PEs");
    }
    Ok(source / pes)
}

/// One axis of a strided transfer, in elements.
#[derive(Clone, Copy)]
pub struct Axis {
    /// Steps along it.
    pub count: usize,
    /// The distance between steps on the remote side.
    pub remote: isize,
    /// The distance between steps on the local side.
    pub local: isize,
}

/// The shape of a strided transfer, turned so that the remote side is walked upwards.
#[derive(Default)]
pub struct StridedShape {
    grid: Grid,
    /// Bytes from the caller's first element to the pattern's, on the remote and the local side.
    pub shift: [isize; 2],
}

impl StridedShape {
    /// Sets it to blocks of `block` elements of `size` bytes along `axes`, innermost first. It works
    /// in place, since moving a shape takes longer than a small transfer.
    #[inline(always)]
    pub fn set(
        &mut self,
        call: &str,
        size: usize,
        block: usize,
        axes: impl Iterator<Item = Axis> + Clone,
    ) -> Checked<()> {
        // A stride that saturates matters only with a count above 1, and then the grid overflows.
        let in_bytes = move |axis: Axis| {
            [axis.remote, axis.local].map(|stride| stride.saturating_mul(size.cast_signed()))
        };
        let dims = axes.clone().map(move |axis| {
            let [remote, local] = in_bytes(axis);
            Dim {
                count: axis.count,
                remote: remote.unsigned_abs(),
                local: if remote < 0 { local.saturating_neg() } else { local },
            }
        });
        if let Err(error) = self.grid.set(block.saturating_mul(size), dims) {
            return misuse!("{call} is impossible: {error}");
        }
        self.shift = axes.filter(|axis| axis.remote < 0).fold([0, 0], |shift, axis| {
            let steps = axis.count.wrapping_sub(1).cast_signed();
            [0, 1].map(|side| shift[side].wrapping_add(in_bytes(axis)[side].wrapping_mul(steps)))
        });
        Ok(())
    }

    /// Checks that the remote and the local side hold every block. Each is given by its argument's name, and its
    /// length in elements of `size` bytes.
    #[inline(always)]
    pub fn check_sides(&self, call: &str, size: usize, sides: [(&str, usize); 2]) -> Checked<()> {
        let spans = [self.pattern().remote_span(), self.local_span()];
        for ((name, len), span) in sides.into_iter().zip(spans) {
            let needed = span / size.max(1);
            check_len(call, name, len.min(needed), needed)?;
        }
        Ok(())
    }

    /// The blocks.
    #[inline(always)]
    pub fn pattern(&self) -> Pattern<'_> {
        self.grid.pattern()
    }

    /// Bytes from the lowest local byte to the highest, both included.
    #[inline(always)]
    pub fn local_span(&self) -> usize {
        self.grid.local_span()
    }

    /// Bytes that the transfer is known to use from the pattern's first local element upwards.
    #[inline]
    pub fn local_reach(&self) -> usize {
        let ascends = self.grid.dims().iter().all(|dim| dim.local >= 0);
        if ascends { self.local_span() } else { self.pattern().block() }
    }
}
