//! The environment variables: one table gives their names, their help and the manual's list.

use std::fmt::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use super::{Result, error};

/// The most PEs that symheap starts on one machine.
const MAX_LOCAL_PES: usize = 4096;

/// The largest heap of one PE.
const MAX_HEAP_SIZE: usize = 1 << 44;

/// Where symmetric memory lies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum HeapKind {
    /// Host memory.
    #[default]
    Host,
    /// Host memory that is registered with the GPU, so that kernels can address it too.
    Pinned,
    /// GPU memory.
    Device,
}

impl HeapKind {
    /// All of them, indexed by their number.
    pub const ALL: [Self; 3] = [Self::Host, Self::Pinned, Self::Device];
}

impl fmt::Display for HeapKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["host", "pinned", "device"][*self as usize])
    }
}

/// What carries operations between nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LinkKind {
    Mpi,
    Ofi,
    Tcp,
}

/// An environment variable that symheap reads.
#[derive(Clone, Copy, Debug)]
pub struct Variable {
    /// Its names. The first that is set wins.
    pub names: &'static [&'static str],
    /// What holds when none is set.
    pub default: &'static str,
    /// What it does.
    pub help: &'static str,
}

/// Defines a constant for each variable, from its names, default and help, and the list of all.
macro_rules! variables {
    ($($constant:ident = $($name:literal)|+, $default:literal, $help:literal;)*) => {
        $(pub(crate) const $constant: Variable =
            Variable { names: &[$($name),+], default: $default, help: $help };)*

        /// Every variable that symheap reads.
        pub const VARIABLES: &[Variable] = &[$($constant),*];
    };
}

variables! {
    PES = "SYMHEAP_PES", "1", "PEs to start on this machine, from 1 to 4096";
    HEAP = "SYMHEAP_HEAP", "host", "Where allocations lie unless they choose: host, pinned or device";
    HEAP_SIZE = "SYMHEAP_HEAP_SIZE" | "SHMEM_SYMMETRIC_SIZE" | "ROCSHMEM_HEAP_SIZE" | "SMA_SYMMETRIC_SIZE",
        "the node's memory divided among its PEs, or less under ulimit -v or -f; 1G for pinned and device",
        "Size of each heap on each PE, in bytes or with k, m, g or t (powers of 1024), up to 16t";
    GPU = "SYMHEAP_GPU", "the first that has a GPU", "Which back end a build with both uses: cuda or hip";
    NETWORK = "SYMHEAP_NETWORK", "ofi if there is RDMA hardware or MPI cannot serve, otherwise mpi; tcp if neither can",
        "The link between nodes: mpi, tcp, or ofi for libfabric, whose own FI_PROVIDER picks the provider";
    JOIN_SECONDS = "SYMHEAP_JOIN_SECONDS", "120",
        "How long a job that starts from a unique id waits for its ranks, from the first on; 0 for ever";
    STALL_SECONDS = "SYMHEAP_STALL_SECONDS", "60",
        "Report what every PE is doing once a wait has lasted this long; 0 for never";
    CHECK = "SYMHEAP_CHECK", "no", "Whether to report races, and then fail the job: yes or no";
    STATS = "SYMHEAP_STATS", "no", "Whether to print the job's counters at its end, on standard error: yes or no";
    TRACE = "SYMHEAP_TRACE", "unset", "A file in which PE 0 writes the job's timeline, for Perfetto";
    PAUSE = "SYMHEAP_PAUSE", "unset", "The number of a PE that waits at start-up until a debugger has attached";
    BIND = "SYMHEAP_BIND", "yes, if their threads fit and no other job is bound there",
        "Whether PEs that symheap starts get cores of their own, when there are enough: yes or no";
    VERSION = "SHMEM_VERSION" | "SMA_VERSION", "unset", "If set, print the library's version at start-up";
    INFO = "SHMEM_INFO" | "SMA_INFO", "unset", "If set, print these variables at start-up";
    DEBUG = "SHMEM_DEBUG" | "SMA_DEBUG", "unset",
        "If set, each PE reports its start-up, link, heaps, allocations and finish on standard error";
}

impl Variable {
    fn raw(&self) -> impl Iterator<Item = (&'static str, String)> {
        self.names.iter().filter_map(|&name| {
            Some((name, std::env::var_os(name)?.to_string_lossy().into_owned()))
        })
    }

    fn is_set(&self) -> bool {
        self.raw().next().is_some()
    }

    /// The value, if there is one. `parse` sees it trimmed and in lower case, and on failure says
    /// what it wants.
    pub(crate) fn read<T>(&self, parse: impl Fn(&str) -> Result<T, String>) -> Result<Option<T>> {
        let Some((name, text)) = self.raw().find(|(_, text)| !text.trim().is_empty()) else {
            return Ok(None);
        };
        parse(&text.trim().to_lowercase())
            .map(Some)
            .map_err(|wanted| error!(Invalid, "{name} is {text:?}, but it must be {wanted}"))
    }
}

/// What the environment asks for.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) pes: Option<usize>,
    pub(crate) heap: Option<HeapKind>,
    pub(crate) heap_size: Option<usize>,
    pub(crate) link: Option<LinkKind>,
    pub(crate) join: Option<Duration>,
    pub(crate) stall: Option<Duration>,
    pub(crate) check: bool,
    pub(crate) stats: bool,
    pub(crate) trace: Option<PathBuf>,
    pub(crate) pause: Option<usize>,
    pub(crate) bind: Option<bool>,
    pub(crate) debug: bool,
}

impl Settings {
    /// The count of PEs that the environment asks for, if it is valid.
    pub(crate) fn pes() -> Option<usize> {
        PES.read(parse_pes).ok()?
    }

    pub(crate) fn from_environment() -> Result<Self> {
        refuse_misspelt_names()?;
        let limit = |variable: Variable, default| -> Result<_> {
            let limit = variable.read(parse_seconds)?.unwrap_or(Duration::from_secs(default));
            Ok(Some(limit).filter(|limit| !limit.is_zero()))
        };
        Ok(Self {
            pes: PES.read(parse_pes)?,
            heap: HEAP.read(parse_heap)?,
            heap_size: HEAP_SIZE.read(parse_size)?,
            link: NETWORK.read(parse_link)?,
            join: limit(JOIN_SECONDS, 120)?,
            stall: limit(STALL_SECONDS, 60)?,
            check: CHECK.read(parse_switch)?.unwrap_or(false),
            stats: STATS.read(parse_switch)?.unwrap_or(false),
            trace: trace_file()?,
            pause: PAUSE.read(|text| text.parse().map_err(|_| "the number of a PE".into()))?,
            bind: BIND.read(parse_switch)?,
            debug: DEBUG.is_set(),
        })
    }
}

/// A path is taken as it is, unless it reads like a switch.
fn trace_file() -> Result<Option<PathBuf>> {
    let is_wanted = TRACE.read(|text| match parse_switch(text) {
        Ok(true) => Err("the name of a file, such as trace.json".into()),
        switch => Ok(switch.is_err()),
    })?;
    Ok(std::env::var_os(TRACE.names[0]).filter(|_| is_wanted == Some(true)).map(Into::into))
}

/// Refuses a variable that was surely meant to be one of symheap's.
fn refuse_misspelt_names() -> Result<()> {
    for (name, value) in std::env::vars_os() {
        let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
        // Module systems give a package's folders names such as SYMHEAP_BIN.
        let is_setting = !value.trim().is_empty() && !value.contains('/');
        if let Some(meant) = meant_by(&name).filter(|meant| is_setting && meant.names[0] != name) {
            let meant = meant.names[0];
            return Err(error!(
                Invalid,
                "{name} is set, but symheap has no such variable: use {meant}"
            ));
        }
    }
    Ok(())
}

/// The variable whose name is one slip away from `name`, or is another word for it.
fn meant_by(name: &str) -> Option<&'static Variable> {
    const SYNONYMS: [(&Variable, &[&str]); 7] = [
        (&PES, &["NP", "NPES", "NUMPES", "PECOUNT", "NRANKS", "NPROCS", "NTASKS"]),
        (&HEAP_SIZE, &["SIZE", "SYMMETRICSIZE"]),
        (&STALL_SECONDS, &["STALL", "STALLSECS"]),
        (&NETWORK, &["NET", "TRANSPORT"]),
        (&BIND, &["BINDING", "BINDTO"]),
        (&INFO, &["INFO"]),
        (&DEBUG, &["DEBUG"]),
    ];
    let letters = |name: &str| name.replace('_', "").to_uppercase();
    let typed = Some(letters(name)).filter(|typed| typed.starts_with("SYM"))?;
    let is_near = |name: &str| strsim::osa_distance(&typed, &letters(name)) <= 1;
    let by_name =
        VARIABLES.iter().find(|own| own.names[0].starts_with("SYMHEAP") && is_near(own.names[0]));
    let by_synonym = || {
        let fits = |word: &&str| is_near(&format!("SYMHEAP{word}"));
        SYNONYMS.into_iter().find(|(_, words)| words.iter().any(fits)).map(|(meant, _)| meant)
    };
    by_name.or_else(by_synonym)
}

/// What `SHMEM_VERSION` and `SHMEM_INFO` ask to see.
pub(crate) fn banner() -> String {
    let mut text = String::new();
    if VERSION.is_set() || INFO.is_set() {
        _ = writeln!(text, "symheap {}", env!("CARGO_PKG_VERSION"));
    }
    for variable in VARIABLES.iter().filter(|_| INFO.is_set()) {
        let value = variable.raw().next().map_or("unset".into(), |(_, text)| format!("{text:?}"));
        let Variable { names, default, help } = variable;
        _ = writeln!(text, "{}: {value}\n    {help} (default: {default})", names.join(", "));
    }
    text
}

/// A count of PEs to start on one machine, or what it must be.
pub fn parse_pes(text: &str) -> Result<usize, String> {
    let pes = text.parse().ok().filter(|pes| (1..=MAX_LOCAL_PES).contains(pes));
    pes.ok_or_else(|| format!("a whole number from 1 to {MAX_LOCAL_PES}"))
}

fn parse_heap(text: &str) -> Result<HeapKind, String> {
    let kind = HeapKind::ALL.into_iter().find(|kind| kind.to_string() == text);
    kind.ok_or_else(|| "host, pinned or device".into())
}

fn parse_link(text: &str) -> Result<LinkKind, String> {
    match text {
        "mpi" => Ok(LinkKind::Mpi),
        "ofi" | "libfabric" => Ok(LinkKind::Ofi),
        "tcp" => Ok(LinkKind::Tcp),
        _ => Err("mpi, ofi or tcp".into()),
    }
}

fn parse_seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.strip_suffix('s').unwrap_or(text).trim_end().parse().ok();
    seconds
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or_else(|| "a number of seconds, such as 60 or 0.5".into())
}

fn parse_switch(text: &str) -> Result<bool, String> {
    match text {
        "1" | "yes" | "true" | "on" => Ok(true),
        "0" | "no" | "false" | "off" => Ok(false),
        _ => Err("yes or no".into()),
    }
}

/// OpenSHMEM's syntax: a decimal number and one letter that scales it, after which the rest is
/// ignored.
fn parse_size(text: &str) -> Result<usize, String> {
    let wanted = || "a size such as 65536, 512M or 1.5G".to_string();
    let digits = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let number: f64 = text[..digits].parse().map_err(|_| wanted())?;
    let unit = text[digits..].trim_start().chars().next().unwrap_or('b');
    let power = "bkmgt".find(unit).ok_or_else(wanted)?;
    check_heap_size((number * 1024_f64.powi(power as i32)).ceil() as usize)
}

pub(crate) fn check_heap_size(size: usize) -> Result<usize, String> {
    if size <= MAX_HEAP_SIZE { Ok(size) } else { Err("at most 16 TiB".into()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_write_them() {
        let sizes = [
            ("4096", 4096),
            ("20m", 20 << 20),
            ("3.1m", 3_250_586),
            (".5m", 512 << 10),
            ("20kk", 20 << 10),
            ("1 gib", 1 << 30),
            ("2gb", 2 << 30),
            ("512 bytes", 512),
            ("16t", 1 << 44),
        ];
        for (text, size) in sizes {
            assert_eq!(parse_size(text), Ok(size), "{text}");
        }
    }

    #[test]
    fn a_misspelt_name_is_told_from_another_programs() {
        let meant = |name| meant_by(name).map(|variable| variable.names[0]);
        for name in
            ["SYMHEAP_NPES", "SYMHEAP_NUM_PES", "symheap_pes", "SYMHEP_PES", "SYMHEAP_RANKS"]
        {
            assert_eq!(meant(name), Some("SYMHEAP_PES"), "{name}");
        }
        assert_eq!(meant("SYMHEAP_HEAPSIZE"), Some("SYMHEAP_HEAP_SIZE"));
        assert_eq!(meant("SYMHEAP_DEBUG"), Some("SHMEM_DEBUG"));
        for name in
            ["SYMHEAP_CC", "SYMHEAP_CXX", "SYMHEAP_MEMBER", "SYMHEAP_VERSION", "NPES", "PATH"]
        {
            assert_eq!(meant(name), None, "{name}");
        }
    }

    #[test]
    fn doubtful_sizes_are_refused() {
        for text in
            ["m", "-1g", "1,5g", "1e9", "1.2.3", "0x100", "1 000", "17t", "99999999999999999999g"]
        {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
