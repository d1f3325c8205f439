//! What the environment can refuse, and what a program can get wrong.

use std::fmt;

/// The result of a call that the environment can refuse.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a job, an allocation or a team could not be had. The message names the cause and, where
/// there is one, the remedy.
#[derive(Clone, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The broad cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An environment variable or an argument makes no sense.
    Invalid,
    /// The PEs could not be started or joined into a job.
    Launch,
    /// The operating system refused a resource.
    System,
    /// The heap has no room for the block.
    HeapFull,
    /// The PEs asked for different things where they must ask for the same.
    Mismatch,
    /// There is no usable GPU, or its driver or compiler reported an error.
    Gpu,
    /// The program's own code returned an error.
    Program,
}

/// An [`Error`] of this kind, with this message.
macro_rules! error {
    ($kind:ident, $($message:tt)*) => {
        $crate::base::Error::new($crate::base::ErrorKind::$kind, format!($($message)*))
    };
}
pub(crate) use error;

impl Error {
    /// An error of `kind` that displays as `message`.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// A failed system call, with the limit that its error number points to.
    pub(crate) fn system(action: impl fmt::Display, cause: impl Into<std::io::Error>) -> Self {
        let cause = cause.into();
        let limit = match cause.raw_os_error() {
            Some(libc::EMFILE) => "; raise the limit on open files (ulimit -n)",
            Some(libc::ENFILE) => "; raise the system's limit on open files (fs.file-max)",
            Some(libc::EAGAIN) => "; raise the limit on processes (ulimit -u)",
            Some(libc::EFBIG) => {
                "; raise the limit on file size (ulimit -f), or lower SYMHEAP_HEAP_SIZE"
            }
            Some(libc::ENOMEM) => {
                "; raise the limit on address space (ulimit -v), or lower SYMHEAP_HEAP_SIZE"
            }
            _ => "",
        };
        Self::new(ErrorKind::System, format!("cannot {action}: {cause}{limit}"))
    }

    /// The same error, with `context` before its message.
    pub(crate) fn after(&self, context: impl fmt::Display) -> Self {
        Self::new(self.kind, format!("{context} {self}"))
    }

    /// The error as bytes for other PEs.
    pub(crate) fn encode(&self) -> Vec<u8> {
        [&[self.kind as u8], self.message.as_bytes()].concat()
    }

    /// The inverse of [`Self::encode`]. `None` for no bytes.
    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        use ErrorKind::*;
        let kind = [Invalid, Launch, System, HeapFull, Mismatch, Gpu, Program]
            [usize::from(*bytes.first()?)];
        Some(Self::new(kind, String::from_utf8_lossy(&bytes[1..])))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// The message, because this is what `fn main() -> Result<()>` shows to the user.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// The result of a call that checks its arguments. A refused call has changed nothing.
pub type Checked<T> = Result<T, Misuse>;

/// A mistake in a program's call, such as a PE that does not exist. Each front end reports it in its
/// language's way. It is one pointer, so that a fast path returns it in a register.
#[derive(Debug)]
#[expect(clippy::box_collection, reason = "it is then one word")]
pub struct Misuse(Box<String>);

impl Misuse {
    /// A mistake that displays as `message`.
    #[cold]
    pub fn new(message: fmt::Arguments) -> Self {
        Self(Box::new(message.to_string()))
    }

    /// A `call` `towards` a PE that the job, or else a team, of that `size` does not have.
    #[cold]
    pub(crate) fn no_such_pe(
        (call, towards): (&str, &str),
        pe: usize,
        is_job: bool,
        size: usize,
    ) -> Self {
        let (whole, plural) =
            (if is_job { "job" } else { "team" }, if size == 1 { "" } else { "s" });
        // A negative number from C, or a subtraction that wrapped, reads best as negative.
        let pe = pe.cast_signed();
        Self::new(format_args!("{call} {towards} PE {pe}, but the {whole} has {size} PE{plural}"))
    }
}

impl fmt::Display for Misuse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// `Err` of a [`Misuse`] with this message.
macro_rules! misuse {
    ($($message:tt)*) => { Err($crate::base::Misuse::new(format_args!($($message)*))) };
}
pub(crate) use misuse;
