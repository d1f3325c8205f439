//! What an export knows beyond its arguments.

use std::ffi::c_int;
use std::fmt;
use std::ops::Deref;

use symheap_core::collective::{Element, Reduction};
use symheap_core::memory::Completion;
use symheap_core::scalar::{Kernel, Kind, Operator, Scalar};

/// One exported function. It is a constant, so that it takes a single register.
pub(super) struct Call {
    pub(super) name: &'static str,
    pub(super) ty: &'static Type,
    pub(super) completion: Completion,
    /// The address of the GPU stream that an `_on_stream` routine was given.
    pub(super) stream: Option<usize>,
}

/// The elements of a call.
pub(super) struct Type {
    pub(super) element: Element,
    pub(super) arithmetic: Arithmetic,
}

/// Who does a type's arithmetic.
pub(super) enum Arithmetic {
    None,
    Engine(Scalar),
    /// A C function that gives the kernel for an [`Operator`]'s number.
    C(extern "C" fn(c_int) -> Kernel),
}

impl Call {
    /// The bytes in `count` elements, or more than any buffer has.
    #[inline(always)]
    pub(super) fn bytes(&self, count: usize) -> usize {
        count.saturating_mul(self.ty.element.size)
    }

    #[inline]
    pub(super) fn reduction(&self, operator: Operator) -> Reduction {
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

impl Deref for Call {
    type Target = str;

    fn deref(&self) -> &str {
        self.name
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// An element as C passes it by value: at most 16 bytes, of which any are valid.
pub(super) trait Value: Copy {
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
impl Value for std::ffi::c_long {
    const SCALAR: Scalar = Scalar { kind: Kind::Signed, width: 8 };
}
