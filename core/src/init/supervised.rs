//! A PE's side of a start by symheap's supervisor. It finds the supervisor's status table, whose
//! mailboxes carry the first all-gathers.

use std::cell::UnsafeCell;
use std::sync::OnceLock;

use bytemuck::{Pod, Zeroable};
use rustix::process::{Signal, set_parent_process_death_signal};

use super::ancestry;
use crate::base::{AllGather, Result, error, flush_and_exit, system};
use crate::memory::{FileKey, FileTicket, SharedFile, copy};
use crate::node::{
    Backoff, BarrierGroup, Mailbox, NodeBarrier, SLOT_BYTES, SlotData, SpinPolicy, Stage,
    StatusTable,
};
use crate::runtime::Bootstrap;

/// Set by the supervisor, for its PEs alone.
pub(super) const VARIABLE: &str = "SYMHEAP_MEMBER";

/// The value of [`VARIABLE`].
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Assignment {
    pub(super) status_table: FileKey,
    pub(super) rank: u64,
    /// The supervisor's process namespace, if it ran a command that may be a wrapper around the PE.
    /// Otherwise zero.
    pub(super) wrapped_in: u64,
    /// For a wrapper that gives the PE namespaces of its own.
    pub(super) ticket: FileTicket,
}

/// A number for this process's process namespace, which is not zero.
pub(super) fn process_namespace() -> u64 {
    system::namespace("pid") + 1
}

impl Assignment {
    pub(super) fn encode(self) -> String {
        bytemuck::cast::<_, [u64; 8]>(self).map(|word| word.to_string()).join(":")
    }

    fn decode(text: &str) -> Option<Self> {
        let words: Option<Vec<u64>> = text.split(':').map(|part| part.parse().ok()).collect();
        Some(bytemuck::cast(<[u64; 8]>::try_from(words?).ok()?))
    }

    fn is_for_this_process(&self) -> bool {
        let supervisor = self.status_table.pid;
        match self.wrapped_in {
            0 => std::os::unix::process::parent_id() == supervisor,
            namespace => {
                let is_in_sight = namespace == process_namespace();
                !ancestry::descends_from_pe(is_in_sight.then_some(supervisor))
            }
        }
    }
}

#[derive(Clone)]
pub(super) struct LocalBootstrap {
    status_table: StatusTable,
    rank: usize,
}

/// This process's place among a supervisor's PEs, if it has one. It keeps it from job to job.
pub(super) fn membership() -> Result<Option<LocalBootstrap>> {
    static MEMBERSHIP: OnceLock<Result<Option<LocalBootstrap>>> = OnceLock::new();
    if ancestry::is_forked() { Ok(None) } else { MEMBERSHIP.get_or_init(accept).clone() }
}

fn accept() -> Result<Option<LocalBootstrap>> {
    let Some(text) = std::env::var_os(VARIABLE) else { return Ok(None) };
    let foreign =
        || error!(Invalid, "{VARIABLE} is {text:?}, but only symheap's launcher may set it");
    let assignment = text.to_str().and_then(Assignment::decode).ok_or_else(foreign)?;
    if !assignment.is_for_this_process() {
        return Ok(None);
    }
    let file = match SharedFile::open(assignment.status_table) {
        Err(_) if assignment.wrapped_in != 0 => SharedFile::fetch(assignment.ticket),
        opened => opened,
    };
    let (status_table, rank) = (StatusTable::map(file?)?, assignment.rank as usize);
    if rank >= status_table.local_pes() {
        return Err(foreign());
    }
    // The supervisor has done this for its own child, but that may be a wrapper.
    _ = set_parent_process_death_signal(Some(Signal::KILL));
    ancestry::mark()?;
    status_table.await_spawned();
    Ok(Some(LocalBootstrap { status_table, rank }))
}

impl LocalBootstrap {
    /// The only PE of a job that no launcher knows.
    pub(super) fn alone() -> Result<Self> {
        Ok(Self { status_table: StatusTable::map(StatusTable::file(1)?)?, rank: 0 })
    }

    pub(super) fn size(&self) -> usize {
        self.status_table.local_pes()
    }

    /// Ends the supervisor's job, with `message` if this is the first cause.
    pub(super) fn fail(&self, message: &str) {
        self.status_table.end(1, Some(message));
    }
}

impl BarrierGroup for LocalBootstrap {
    type Data = UnsafeCell<SlotData>;

    fn members(&self) -> usize {
        self.size()
    }

    fn me(&self) -> usize {
        self.rank
    }

    fn mailbox(&self, member: usize) -> &Mailbox<Self::Data> {
        &self.status_table.entry(member).mailbox
    }

    fn wait_for(&self, member: usize, arrived: impl Fn() -> bool) {
        let mut backoff = None;
        while !arrived() {
            let spin = || Backoff::new(SpinPolicy::new(self.size(), system::cpus().len()));
            backoff.get_or_insert_with(spin).pause();
            if self.status_table.entry(member).status.stage() == Stage::Exited && !arrived() {
                let me = self.rank;
                let message =
                    format!("PE {member} has exited, while PE {me} waits for it to start the job");
                self.status_table.end(1, Some(&message));
            }
            if let Some(status) = self.status_table.exit_status() {
                flush_and_exit(status);
            }
        }
    }

    fn mismatch(&self, member: usize, _: u64) -> ! {
        let message = format!("PEs {} and {member} have different builds of symheap", self.rank);
        self.status_table.end(1, Some(&message));
        flush_and_exit(1)
    }
}

impl AllGather for LocalBootstrap {
    fn all_gather(&self, mine: &[u8]) -> Vec<u8> {
        let mut all = vec![0; mine.len() * self.size()];
        for (index, part) in mine.chunks(SLOT_BYTES).enumerate() {
            let count = self.mailbox(self.rank).last_count() + 1;
            let step = NodeBarrier { group: self, count, tag: mine.len() as u64 };
            // SAFETY: the part fits in a slot, which is this PE's to write in this barrier.
            step.all_to_all(|slot| unsafe {
                copy::bytes(slot.get().cast(), part.as_ptr(), part.len())
            });
            for (member, row) in all.chunks_mut(mine.len()).enumerate() {
                let to = &mut row[index * SLOT_BYTES..][..part.len()];
                // SAFETY: the member's slot stays as it is until this PE's next barrier.
                unsafe { copy::bytes(to.as_mut_ptr(), step.data(member).get().cast(), to.len()) };
            }
        }
        all
    }
}

impl Bootstrap for LocalBootstrap {
    fn rank(&self) -> usize {
        self.rank
    }

    fn node(&self) -> u64 {
        0
    }

    fn status_table(&self) -> Option<StatusTable> {
        // An earlier job of this process has left its last stage there.
        self.status_table.entry(self.rank).status.set_stage(Stage::Starting);
        Some(self.status_table.clone())
    }

    fn finish(&self) {
        // Rust programs start MPI without passing through symheap, so this is the first chance to
        // see it.
        if super::mpi::is_initialized() && self.size() > 1 {
            self.fail(&super::needs_mpirun().to_string());
            flush_and_exit(1);
        }
    }
}
