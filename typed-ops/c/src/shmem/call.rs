//! What an export passes on besides its arguments: its name, its element type, and when it completes.

use std::ffi::{c_int, c_void};
use std::fmt;
use std::ops::Deref;
use std::ptr::with_exposed_provenance_mut;

use symheap_core::base::scalar::{Kind, Operator, ReduceFn, Scalar};
use symheap_core::collective::{ElementType, Reduction};
use symheap_core::memory::Completion;
use symheap_core::ops::gpu::CheckedStream;

use crate::base::library::{Library, OrFail};

/// One exported function. It is a constant, so that it takes a single register.
pub(crate) struct CallInfo {
    pub(crate) name: &'static str,
    pub(crate) ty: &'static CallType,
    pub(crate) completion: Completion,
    /// The address of the GPU stream that an `_on_stream` routine was given.
    pub(crate) stream: Option<usize>,
}

/// The elements of a call.
pub(crate) struct CallType {
    pub(crate) element: ElementType,
    pub(crate) arithmetic: Arithmetic,
}

/// Who does a type's arithmetic.
pub(crate) enum Arithmetic {
    None,
    Engine(Scalar),
    /// A C function that gives the kernel for an [`Operator`]'s number.
    C(extern "C" fn(c_int) -> ReduceFn),
}

impl CallInfo {
    /// The same call, in the order of a `hipStream_t` or `cudaStream_t`.
    pub(crate) fn on(&self, stream: *mut u8) -> Self {
        Self { stream: Some(stream.expose_provenance()), ..*self }
    }

    /// The stream of an `_on_stream` routine.
    pub(crate) fn stream(&self) -> CheckedStream {
        let raw = with_exposed_provenance_mut::<c_void>(self.stream.expect("it has a stream"));
        // SAFETY: the program vouches for its stream during the call.
        unsafe {
            CheckedStream::adopt(Library::get(self).world().job(), self, raw, false).or_fail()
        }
    }

    /// The bytes in `count` elements, or more than any buffer has.
    #[inline(always)]
    pub(crate) fn bytes(&self, count: usize) -> usize {
        count.saturating_mul(self.ty.element.size)
    }

    #[inline(always)]
    pub(crate) fn reduction(&self, operator: Operator) -> Reduction {
        let element = self.ty.element;
        match self.ty.arithmetic {
            Arithmetic::Engine(scalar) => Reduction::new(element.name, scalar, operator),
            Arithmetic::C(kernel) => {
                Reduction::custom(element, &format!("{operator:?}"), kernel(operator as c_int))
            }
            Arithmetic::None => unreachable!("the spec grants {self} to a type with arithmetic"),
        }
    }
}

impl Deref for CallInfo {
    type Target = str;

    fn deref(&self) -> &str {
        self.name
    }
}

impl fmt::Display for CallInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// An element as C passes it by value: at most 16 bytes, of which any are valid.
pub(crate) trait CValue: Copy {
    const SCALAR: Scalar;

    #[inline]
    fn to_bits(self) -> u128 {
        let mut bits = 0_u128;
        // SAFETY: an element fits in `bits`, and has no padding.
        unsafe { (&raw mut bits).cast::<Self>().write_unaligned(self) };
        bits
    }

    #[inline]
    fn from_bits(bits: u128) -> Self {
        // SAFETY: an element fits in `bits`, and any bytes are one.
        unsafe { (&raw const bits).cast::<Self>().read_unaligned() }
    }

    #[inline]
    fn whole(n: i8) -> Self {
        Self::from_bits(Self::SCALAR.whole(n))
    }
}

/// For the old routines that have no type in their name.
impl CValue for std::ffi::c_long {
    const SCALAR: Scalar = Scalar { kind: Kind::Signed, width: 8 };
}
