//! Which bytes a transfer moves: the one strided and indexed walk.
//!
//! A pattern pairs offsets on the remote (symmetric) side with offsets on the local side, a block
//! of contiguous bytes at a time.

use crate::base::Result;

/// The most dimensions of a [`Grid`], not counting those of one element or those that continue
/// their neighbour without a gap.
pub const MAX_DIMS: usize = 16;

/// The blocks of a transfer.
#[derive(Clone, Copy, Debug)]
pub enum Pattern<'a> {
    /// This many contiguous bytes on both sides.
    Run(usize),
    /// Evenly spaced blocks on both sides.
    Grid(&'a Grid),
    /// Block `i` of a contiguous local buffer pairs with remote block `indices[i]`.
    Indexed {
        /// Bytes in a block.
        block: usize,
        /// Remote positions, counted in blocks.
        indices: &'a [usize],
    },
}

/// One dimension of a [`Grid`]. Strides are in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dim {
    /// Steps along this dimension.
    pub count: usize,
    /// The distance between steps on the remote side.
    pub remote: usize,
    /// The distance between steps on the local side.
    pub local: isize,
}

impl Dim {
    const ONE: Self = Self { count: 1, remote: 0, local: 0 };
}

/// An N-dimensional strided pattern in its simplest form. None of its offsets overflows. The
/// default is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Grid {
    block: usize,
    bytes: usize,
    remote_span: usize,
    local_span: usize,
    rank: usize,
    dims: [Dim; MAX_DIMS],
}

/// Why a [`Grid`] could not be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GridError {
    /// A count or stride is so large that offsets overflow.
    Overflow,
    /// More than [`MAX_DIMS`] dimensions remain.
    TooManyDims,
}

impl std::fmt::Display for GridError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Overflow => write!(f, "its counts and strides reach past the address space"),
            Self::TooManyDims => write!(f, "it has more than {MAX_DIMS} strided dimensions"),
        }
    }
}

impl Grid {
    /// Blocks of `block` bytes, repeated along `dims`, innermost first.
    #[inline]
    pub fn new(block: usize, dims: impl Iterator<Item = Dim> + Clone) -> Result<Self, GridError> {
        let mut grid = Self::default();
        grid.set(block, dims)?;
        Ok(grid)
    }

    /// [`Self::new`] in place, for fast paths: moving a grid takes longer than a small transfer.
    /// After an error it is empty.
    #[inline]
    pub fn set(
        &mut self,
        block: usize,
        dims: impl Iterator<Item = Dim> + Clone,
    ) -> Result<(), GridError> {
        let empty = block == 0 || dims.clone().any(|dim| dim.count == 0);
        self.reset(if empty { 0 } else { block });
        dims.filter(|dim| dim.count > 1 && !empty)
            .try_for_each(|dim| {
                self.measure(dim).ok_or(GridError::Overflow)?;
                self.push(dim)
            })
            .inspect_err(|_| self.reset(0))
    }

    #[inline]
    fn reset(&mut self, block: usize) {
        [self.block, self.bytes, self.remote_span, self.local_span] = [block; 4];
        self.dims[..std::mem::take(&mut self.rank)].fill(Dim::default());
    }

    #[inline]
    fn measure(&mut self, dim: Dim) -> Option<()> {
        let fits = |n: usize| isize::try_from(n).is_ok().then_some(n);
        let reach =
            |span: usize, stride| fits(span.checked_add((dim.count - 1).checked_mul(stride)?)?);
        self.bytes = fits(self.bytes.checked_mul(dim.count)?)?;
        self.remote_span = reach(self.remote_span, dim.remote)?;
        self.local_span = reach(self.local_span, dim.local.unsigned_abs())?;
        Some(())
    }

    #[inline]
    fn push(&mut self, dim: Dim) -> Result<(), GridError> {
        let continues = |inner: Dim| {
            inner.remote.checked_mul(inner.count) == Some(dim.remote)
                && inner.local.checked_mul(inner.count.cast_signed()) == Some(dim.local)
        };
        match &mut self.dims[..self.rank] {
            [] if continues(Dim { count: self.block, remote: 1, local: 1 }) => {
                self.block *= dim.count;
            }
            [.., inner] if continues(*inner) => inner.count *= dim.count,
            _ => {
                *self.dims.get_mut(self.rank).ok_or(GridError::TooManyDims)? = dim;
                self.rank += 1;
            }
        }
        Ok(())
    }

    /// The dimensions, innermost first.
    #[inline]
    pub fn dims(&self) -> &[Dim] {
        &self.dims[..self.rank]
    }

    /// Bytes from the lowest local byte to the highest, both included.
    #[inline]
    pub fn local_span(&self) -> usize {
        self.local_span
    }

    /// The grid as a pattern: a plain run if it has no gaps.
    #[inline]
    pub fn pattern(&self) -> Pattern<'_> {
        if self.rank == 0 { Pattern::Run(self.block) } else { Pattern::Grid(self) }
    }
}

impl Pattern<'_> {
    /// Bytes in each contiguous block.
    #[inline]
    pub fn block(&self) -> usize {
        match *self {
            Self::Run(block) | Self::Indexed { block, .. } => block,
            Self::Grid(grid) => grid.block,
        }
    }

    /// Bytes moved in all.
    #[inline]
    pub fn bytes(&self) -> usize {
        match *self {
            Self::Run(len) => len,
            Self::Grid(grid) => grid.bytes,
            Self::Indexed { block, indices } => block.saturating_mul(indices.len()),
        }
    }

    /// The end of the highest remote block, or `usize::MAX` if that overflows.
    #[inline]
    pub fn remote_span(&self) -> usize {
        match *self {
            Self::Run(len) => len,
            Self::Grid(grid) => grid.remote_span,
            Self::Indexed { block, indices } => {
                highest(indices).map_or(0, |last| last.saturating_add(1).saturating_mul(block))
            }
        }
    }

    /// Calls `visit` with the remote and the local offset of each block, in order.
    #[inline(always)]
    pub(crate) fn each_block(&self, mut visit: impl FnMut(usize, isize)) {
        self.each_row(|remote, local, row| {
            for step in 0..row.count {
                visit(remote + step * row.remote, local + step.cast_signed() * row.local);
            }
        });
    }

    /// [`Self::each_block`] for each run of evenly spaced blocks.
    #[inline(always)]
    pub(crate) fn each_row(&self, mut visit: impl FnMut(usize, isize, Dim)) {
        match *self {
            Self::Run(_) => visit(0, 0, Dim::ONE),
            Self::Indexed { block, indices } => {
                for (position, index) in indices.iter().enumerate() {
                    visit(index * block, (position * block).cast_signed(), Dim::ONE);
                }
            }
            Self::Grid(grid) => {
                let (row, mut rows) = RowCursor::of(grid.dims());
                loop {
                    visit(rows.remote, rows.local, row);
                    if !rows.advance() {
                        return;
                    }
                }
            }
        }
    }
}

/// The greatest of `indices`, by the widest vector instructions that the processor has.
#[multiversion::multiversion(targets("x86_64+avx512f+avx512vl", "x86_64+avx2"))]
pub fn highest(indices: &[usize]) -> Option<usize> {
    (!indices.is_empty()).then_some(indices.iter().fold(0, |highest, &index| index.max(highest)))
}

/// An odometer over all dimensions but the innermost.
pub(super) struct RowCursor<'a> {
    outer: &'a [Dim],
    steps: [usize; MAX_DIMS],
    /// Where the present row begins.
    pub(super) remote: usize,
    pub(super) local: isize,
}

impl<'a> RowCursor<'a> {
    /// The innermost of `dims`, which for none is a single block, and the odometer at its start.
    #[inline(always)]
    pub(super) fn of(dims: &'a [Dim]) -> (Dim, Self) {
        let (&row, outer) = dims.split_first().unwrap_or((&Dim::ONE, &[]));
        (row, Self { outer, steps: [0; MAX_DIMS], remote: 0, local: 0 })
    }

    /// Goes on to the next row, if there is one.
    #[inline]
    pub(super) fn advance(&mut self) -> bool {
        for (dim, step) in self.outer.iter().zip(&mut self.steps) {
            if *step + 1 < dim.count {
                *step += 1;
                self.remote += dim.remote;
                self.local += dim.local;
                return true;
            }
            self.remote -= *step * dim.remote;
            self.local -= step.cast_signed() * dim.local;
            *step = 0;
        }
        false
    }
}
