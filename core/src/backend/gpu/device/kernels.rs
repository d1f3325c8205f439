//! The built-in kernels, whose source is `kernels.cu` and `polling.cu`.
//!
//! They form one module. It is loaded whole before any stream can wait for a peer, because loading
//! code can wait for every stream.

use std::collections::HashMap;
use std::ffi::CString;
use std::fmt::Write;
use std::sync::Arc;

use super::layout::AtomicRequest;
use super::{Device, EngineStream};
use crate::backend::gpu::RawHandle;
use crate::backend::gpu::api::SourceCode;
use crate::base::Result;
use crate::base::scalar::{Kind, Scalar};
use crate::memory::{Atomic, AtomicOp};

macro_rules! headers {
    ($($name:ident)*) => {
        &[$((
            concat!("symheap/device/", stringify!($name), ".hpp"),
            include_str!(concat!("../include/symheap/device/", stringify!($name), ".hpp")),
        )),*]
    };
}

/// The name and text of each hand-written header of the device library.
pub const HEADERS: &[(&str, &str)] =
    headers![platform number atomic reduce work group inbox state claim proxy one_sided collective];

const WIDTHS: [u8; 5] = [1, 2, 4, 8, 16];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Builtin {
    /// Takes `TransferArgs`, in units of this many bytes.
    Copy(u8),
    /// Takes `TransferArgs`, in elements.
    Accumulate(Scalar),
    Atomic(Scalar),
    Reduce(Scalar),
    WordOps,
    Polling,
    Inbox,
    WarmUp,
}

/// Every kind and width that has arithmetic.
pub(crate) fn scalars() -> impl Iterator<Item = Scalar> {
    Scalar::ALL.iter().copied().filter(|scalar| scalar.kind != Kind::Opaque)
}

pub(crate) fn atomic_scalars() -> impl Iterator<Item = Scalar> {
    scalars().filter(|scalar| scalar.width <= 8)
}

/// The scalar whose kernels serve for `scalar`.
fn bits(scalar: Scalar) -> Scalar {
    if scalar.kind == Kind::Opaque { Scalar::unsigned(scalar.width) } else { scalar }
}

impl Builtin {
    fn all() -> impl Iterator<Item = Self> {
        let arithmetic =
            scalars().flat_map(|scalar| [Self::Accumulate(scalar), Self::Reduce(scalar)]);
        let atomics = atomic_scalars().map(Self::Atomic);
        let copies = WIDTHS.map(Self::Copy).into_iter();
        copies.chain(arithmetic).chain(atomics).chain([
            Self::WordOps,
            Self::Polling,
            Self::Inbox,
            Self::WarmUp,
        ])
    }

    /// Its name, and the line that instantiates it.
    fn definition(self) -> (String, String) {
        let (family, arguments) = match self {
            Self::WordOps => return ("word_ops".into(), String::new()),
            Self::Polling => return ("poll_host".into(), String::new()),
            Self::Inbox => return ("serve_inbox".into(), String::new()),
            Self::WarmUp => return ("warm_up".into(), String::new()),
            Self::Copy(unit) => ("copy", unit.to_string()),
            Self::Accumulate(Scalar { kind, width }) => ("accumulate", format!("{kind:?},{width}")),
            Self::Atomic(Scalar { kind, width }) => ("atomic", format!("{kind:?},{width}")),
            Self::Reduce(Scalar { kind, width }) => ("reduce", format!("{kind:?},{width}")),
        };
        let name = format!("{family}_{}", arguments.replace(',', "_"));
        (name, format!("{}({arguments})", family.to_uppercase()))
    }
}

/// Calls `work` with the module's source.
pub(crate) fn with_source<T>(work: impl FnOnce(&SourceCode) -> T) -> T {
    let mut text = concat!(include_str!("kernels.cu"), include_str!("polling.cu")).to_owned();
    Builtin::all().for_each(|kernel| _ = writeln!(text, "{}", kernel.definition().1));
    work(&SourceCode { name: "kernels.cu", text: &text, headers: HEADERS })
}

pub(crate) struct BuiltinKernels(HashMap<Builtin, RawHandle>);

impl BuiltinKernels {
    pub(crate) fn get(&self, kernel: Builtin) -> RawHandle {
        let kernel = match kernel {
            Builtin::Accumulate(scalar) => Builtin::Accumulate(bits(scalar)),
            Builtin::Atomic(scalar) => Builtin::Atomic(bits(scalar)),
            Builtin::Reduce(scalar) => Builtin::Reduce(bits(scalar)),
            Builtin::Copy(_)
            | Builtin::WordOps
            | Builtin::Polling
            | Builtin::Inbox
            | Builtin::WarmUp => kernel,
        };
        *self.0.get(&kernel).unwrap_or_else(|| panic!("a GPU has no operation {kernel:?}"))
    }
}

impl Device {
    pub(crate) fn has_kernels(&self) -> bool {
        self.kernels.get().is_some_and(Result::is_ok)
    }

    /// Launches a kernel through each of the hardware's queues. For a first launch, CUDA holds up all of a process's
    /// streams until their earlier work has ended. Later on that could be work which waits for a peer.
    pub(crate) fn warm_up(self: &Arc<Self>) -> Result<()> {
        const MOST_QUEUES: usize = 32;
        let streams: Vec<_> =
            (0..MOST_QUEUES).map(|_| EngineStream::new(self)).collect::<Result<_>>()?;
        // SAFETY: the kernel takes a word, and the streams are live.
        streams.iter().try_for_each(|stream| unsafe {
            stream.get().launch(Builtin::WarmUp, 1, &0_u64)?;
            self.driver.synchronize(stream.get().raw)
        })
    }

    pub(crate) fn kernels(&self) -> Result<&BuiltinKernels> {
        let load = || {
            let module = with_source(|source| self.module(source))?;
            let find = |kernel: Builtin| {
                let name = CString::new(kernel.definition().0).expect("a name has no NUL");
                // SAFETY: the module stays loaded as long as the GPU is open.
                Ok((kernel, unsafe { self.driver.kernel(module, &name)? }))
            };
            Builtin::all().map(find).collect::<Result<_>>().map(BuiltinKernels)
        };
        self.kernels.get_or_init(load).as_ref().map_err(Clone::clone)
    }
}

impl AtomicRequest {
    pub(crate) fn new(word: *mut u8, atomic: Atomic) -> Self {
        let (primitive, op) = match atomic.op {
            AtomicOp::Fetch => (0, 0),
            AtomicOp::Set => (1, 0),
            AtomicOp::Swap => (2, 0),
            AtomicOp::CompareSwap => (3, 0),
            AtomicOp::Combine(operator) => (4, operator as u16),
        };
        let (value, compare) = (atomic.value as u64, atomic.compare as u64);
        let (kind, width) = (bits(atomic.scalar).kind as u16, atomic.scalar.width.into());
        Self { word: word.addr() as u64, value, compare, kind, width, primitive, op }
    }
}
