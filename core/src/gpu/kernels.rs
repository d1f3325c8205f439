//! The engine's own kernels, and their arguments as `kernels.cu` lays them out.
//!
//! They form one module that is loaded whole, before any stream can wait for a peer.

use std::collections::HashMap;
use std::ffi::CString;
use std::fmt::Write;

use super::Card;
use super::runtime::{Handle, Source};
use crate::Result;
use crate::memory::MAX_DIMS;
use crate::scalar::{Kind, Scalar};

/// The most PEs of a node that kernels and streams work with.
pub(super) const MAX_SEATS: usize = 64;

macro_rules! headers {
    ($($name:literal),*) => {
        &[$((concat!("symheap/device/", $name), include_str!(concat!("include/symheap/device/", $name)))),*]
    };
}

/// The name and text of each hand-written header of the device library.
pub const HEADERS: &[(&str, &str)] = headers![
    "platform.hpp",
    "number.hpp",
    "atomic.hpp",
    "fold.hpp",
    "group.hpp",
    "state.hpp",
    "one_sided.hpp",
    "collective.hpp"
];

const WIDTHS: [u8; 5] = [1, 2, 4, 8, 16];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kernel {
    /// Takes a [`Walk`] in units of this many bytes.
    Copy(u8),
    /// Takes a [`Walk`] in elements.
    Accumulate(Scalar),
    /// Takes an [`Update`].
    Atomic(Scalar),
    /// Takes a [`Fold`].
    Fold(Scalar),
    /// Takes a [`Watch`].
    Watch,
}

/// Every kind and width that has arithmetic.
pub(super) fn scalars() -> impl Iterator<Item = Scalar> {
    let widths: [(Kind, &[u8]); 5] = [
        (Kind::Signed, &WIDTHS),
        (Kind::Unsigned, &WIDTHS),
        (Kind::Float, &[2, 4, 8]),
        (Kind::Bfloat, &[2]),
        (Kind::Complex, &[8, 16]),
    ];
    widths
        .into_iter()
        .flat_map(|(kind, widths)| widths.iter().map(move |&width| Scalar { kind, width }))
}

impl Kernel {
    fn all() -> impl Iterator<Item = Self> {
        let arithmetic =
            scalars().flat_map(|scalar| [Self::Accumulate(scalar), Self::Fold(scalar)]);
        let atomics = scalars().filter(|scalar| scalar.width <= 8).map(Self::Atomic);
        WIDTHS.map(Self::Copy).into_iter().chain(arithmetic).chain(atomics).chain([Self::Watch])
    }

    /// Its name, and the line that instantiates it.
    fn definition(self) -> (String, String) {
        let (family, arguments) = match self {
            Self::Watch => return ("watch".into(), String::new()),
            Self::Copy(unit) => ("copy", unit.to_string()),
            Self::Accumulate(Scalar { kind, width }) => ("accumulate", format!("{kind:?},{width}")),
            Self::Atomic(Scalar { kind, width }) => ("atomic", format!("{kind:?},{width}")),
            Self::Fold(Scalar { kind, width }) => ("fold", format!("{kind:?},{width}")),
        };
        let name = format!("{family}_{}", arguments.replace(',', "_"));
        (name, format!("{}({arguments})", family.to_uppercase()))
    }
}

/// Calls `work` with the module's source.
pub(super) fn with_source<T>(work: impl FnOnce(&Source) -> T) -> T {
    let mut text = format!("#define MAX_DIMS {MAX_DIMS}\n#define MAX_SEATS {MAX_SEATS}\n");
    text += include_str!("kernels.cu");
    Kernel::all().for_each(|kernel| _ = writeln!(text, "{}", kernel.definition().1));
    work(&Source { name: "kernels.cu", text: &text, headers: HEADERS })
}

pub(super) struct Kernels(HashMap<Kernel, Handle>);

impl Kernels {
    pub(super) fn get(&self, kernel: Kernel) -> Handle {
        let bits = |scalar: Scalar| match scalar.kind {
            Kind::Opaque => Scalar::unsigned(scalar.width),
            _ => scalar,
        };
        let kernel = match kernel {
            Kernel::Accumulate(scalar) => Kernel::Accumulate(bits(scalar)),
            Kernel::Atomic(scalar) => Kernel::Atomic(bits(scalar)),
            Kernel::Fold(scalar) => Kernel::Fold(bits(scalar)),
            Kernel::Copy(_) | Kernel::Watch => kernel,
        };
        *self.0.get(&kernel).unwrap_or_else(|| panic!("a GPU has no operation {kernel:?}"))
    }
}

impl Card {
    pub(super) fn kernels(&self) -> Result<&Kernels> {
        let load = || {
            let module = with_source(|source| self.module(source))?;
            let find = |kernel: Kernel| {
                let name = CString::new(kernel.definition().0).expect("a name has no NUL");
                // SAFETY: the module stays loaded as long as the card is open.
                Ok((kernel, unsafe { self.runtime.kernel(module, &name)? }))
            };
            Kernel::all().map(find).collect::<Result<_>>().map(Kernels)
        };
        self.kernels.get_or_init(load).as_ref().map_err(Clone::clone)
    }
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Step {
    pub(super) count: usize,
    pub(super) to: isize,
    pub(super) from: isize,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Pair {
    pub(super) to: isize,
    pub(super) from: isize,
}

#[repr(C)]
pub(super) struct Walk {
    pub(super) to: *mut u8,
    pub(super) from: *const u8,
    pub(super) pairs: *const Pair,
    pub(super) begin: usize,
    pub(super) end: usize,
    pub(super) block: usize,
    pub(super) rank: usize,
    pub(super) aligned: usize,
    pub(super) scale: [u64; 2],
    pub(super) steps: [Step; MAX_DIMS],
}

#[repr(C)]
pub(super) struct Update {
    pub(super) word: *mut u8,
    pub(super) old: *mut u8,
    pub(super) done: *mut u8,
    pub(super) ticket: u64,
    pub(super) value: u64,
    pub(super) compare: u64,
    pub(super) primitive: u32,
    pub(super) operator: u32,
}

#[repr(C)]
pub(super) struct Fold {
    pub(super) size: usize,
    pub(super) begin: usize,
    pub(super) end: usize,
    pub(super) addresses: usize,
    pub(super) operator: u32,
    pub(super) extent: u32,
    pub(super) sources: [*const u8; MAX_SEATS],
    pub(super) destinations: [*mut u8; MAX_SEATS],
}

#[repr(C)]
pub(super) struct Watch {
    pub(super) cmp: u64,
    pub(super) words: [*const u8; MAX_SEATS],
    pub(super) values: [u64; MAX_SEATS],
}
