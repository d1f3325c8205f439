//! What members compare to know that they are in the same collective.

use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

/// An element type, as far as collectives and allocations compare it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Element {
    /// Its name, which must be the same on all PEs.
    pub name: &'static str,
    /// Its size in bytes.
    pub size: usize,
}

impl Element {
    /// Untyped data.
    pub const BYTE: Self = Self::of::<u8>("bytes");

    /// The type `T`, under `name`.
    pub const fn of<T>(name: &'static str) -> Self {
        Self { name, size: size_of::<T>() }
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Collective {
    /// Every barrier and sync: programs may mix them.
    Barrier,
    Finish,
    Allocate,
    AllocateLargest,
    AllocateUneven,
    Resize,
    Free,
    BeginAccess,
    EndAccess,
    OpenGpu,
    Split,
    Broadcast,
    Collect,
    Fcollect,
    Alltoall,
    Alltoallv,
    Reduce,
    ReduceScatter,
    InclusiveScan,
    ExclusiveScan,
}

/// The arguments that must be equal on all members.
#[derive(Clone, Copy)]
pub(crate) struct Call {
    pub(crate) collective: Collective,
    pub(crate) element: Option<Element>,
    pub(crate) count: Option<usize>,
    pub(crate) root: Option<usize>,
    /// A digest of any others.
    pub(crate) detail: u64,
}

impl Call {
    #[inline]
    pub(crate) fn of(collective: Collective) -> Self {
        Self { collective, element: None, count: None, root: None, detail: 0 }
    }

    #[inline]
    pub(crate) fn on(collective: Collective, element: Element, count: usize) -> Self {
        Self { element: Some(element), count: Some(count), ..Self::of(collective) }
    }

    #[inline]
    pub(super) fn tag(&self) -> u64 {
        let element = self.element.map_or(0, |element| mix_text(element.size as u64, element.name));
        let numbers = mix(
            self.count.unwrap_or(0) as u64,
            (self.root.unwrap_or(0) as u64) << 8 | self.collective as u64,
        );
        mix(mix(numbers, self.detail), element)
    }
}

/// What follows the call's name in a message.
impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.count, self.element) {
            (Some(count), Some(element)) => write!(f, " on {count} of {element}")?,
            (None, Some(element)) => write!(f, " on {element}")?,
            _ => {}
        }
        if let Some(root) = self.root {
            write!(f, " with root {root}")?;
        }
        match self.collective {
            Collective::Resize
            | Collective::Free
            | Collective::BeginAccess
            | Collective::EndAccess => {
                write!(f, " of allocation {:#x}", self.detail)
            }
            _ => Ok(()),
        }
    }
}

/// A hash that is equal in every process of one build.
pub(crate) fn digest(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

/// A cheap hash step. With either argument fixed, it maps the other one to one.
#[inline]
pub(crate) fn mix(state: u64, word: u64) -> u64 {
    let step = |x: u64| (x ^ x >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    step(step(state.wrapping_add(1)) ^ word)
}

#[inline]
pub(super) fn mix_text(state: u64, text: &str) -> u64 {
    let word = |chunk: &[u8]| chunk.iter().fold(0, |word, &byte| word << 8 | u64::from(byte));
    text.as_bytes().chunks(8).map(word).fold(state, mix)
}
