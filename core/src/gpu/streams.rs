//! Keeps track of the streams of safe code, so that no block is used again, and no reference is
//! made, while one of them may still touch it.

use std::sync::{Arc, Mutex};

use super::runtime::Handle;
use super::{Card, Link, lock};
use crate::Result;
use crate::heap::BlockKey;
use crate::job::{Awaited, Job, Wait};

/// A point in a stream. It outlives the stream.
pub(super) struct Mark {
    card: Arc<Card>,
    event: Handle,
}

impl Mark {
    /// The end of what `stream`, which must be live, now holds, unless it is idle.
    unsafe fn at_end(card: &Arc<Card>, stream: Handle) -> Result<Option<Arc<Self>>> {
        // SAFETY: the caller vouches for the stream.
        let event =
            unsafe { (!card.is_idle(stream)?).then(|| card.runtime.mark(stream)).transpose()? };
        Ok(event.map(|event| Arc::new(Self { card: card.clone(), event })))
    }

    fn has_passed(&self) -> Result<bool> {
        // SAFETY: the event is this value's own.
        unsafe { self.card.runtime.has_passed(self.event) }
    }
}

impl Drop for Mark {
    fn drop(&mut self) {
        // SAFETY: the event is this value's own.
        _ = unsafe { self.card.runtime.destroy_mark(self.event) };
    }
}

#[derive(Default)]
pub(crate) struct Streams(Mutex<Tracked>);

#[derive(Default)]
struct Tracked {
    live: Vec<Handle>,
    /// The ends of streams that were dropped with work left.
    orphans: Vec<Arc<Mark>>,
    /// Dropped blocks, and the points that streams must pass before they count as retired.
    limbo: Vec<(Vec<BlockKey>, Vec<Arc<Mark>>)>,
}

/// Forgets the marks that have been passed.
fn prune(marks: &mut Vec<Arc<Mark>>) -> Result<()> {
    let mut result = Ok(());
    marks.retain(|mark| {
        !mark.has_passed().unwrap_or_else(|error| {
            result = Err(error);
            false
        })
    });
    result
}

impl Tracked {
    /// The end of every stream that has work.
    fn ends(&mut self, card: &Arc<Card>) -> Result<Vec<Arc<Mark>>> {
        prune(&mut self.orphans)?;
        // SAFETY: a stream is live as long as it is listed.
        let live = self
            .live
            .iter()
            .filter_map(|&stream| unsafe { Mark::at_end(card, stream) }.transpose());
        live.chain(self.orphans.iter().cloned().map(Ok)).collect()
    }
}

impl Link {
    pub(super) fn track(&self, stream: Handle) {
        lock(&self.streams.0).live.push(stream);
    }

    /// # Safety
    /// `stream` must be tracked, and still live.
    pub(super) unsafe fn untrack(&self, stream: Handle) -> Result<()> {
        let mut tracked = lock(&self.streams.0);
        let position = tracked.live.iter().position(|&other| other == stream);
        tracked.live.swap_remove(position.expect("the stream is tracked"));
        prune(&mut tracked.orphans)?;
        // SAFETY: the caller vouches for the stream.
        tracked.orphans.extend(unsafe { Mark::at_end(&self.gpu.card, stream)? });
        Ok(())
    }

    fn sift(&self, dropped: Vec<BlockKey>) -> Result<Vec<BlockKey>> {
        let mut tracked = lock(&self.streams.0);
        if !dropped.is_empty() {
            let ends = tracked.ends(&self.gpu.card)?;
            tracked.limbo.push((dropped, ends));
        }
        tracked.limbo.iter_mut().try_for_each(|(_, marks)| prune(marks))?;
        Ok(tracked
            .limbo
            .extract_if(.., |(_, marks)| marks.is_empty())
            .flat_map(|(keys, _)| keys)
            .collect())
    }
}

impl Job {
    /// Takes in newly dropped blocks, and gives those, of any call, that no stream can still touch.
    pub(crate) fn past_streams(&self, dropped: Vec<BlockKey>) -> Vec<BlockKey> {
        match self.node.link.get() {
            Some(link) => self.node.expect(link.sift(dropped)),
            None => dropped,
        }
    }

    /// Waits for all that the tracked streams now hold.
    pub(crate) fn drain_streams(&self, call: &str) {
        let Some(link) = self.node.link.get() else { return };
        let mut ends = self.node.expect(lock(&link.streams.0).ends(&link.gpu.card));
        let describe = || format!("{call} for a stream to finish");
        self.wait(Wait { awaited: Awaited::Anyone, describe: &describe }, || {
            self.node.expect(prune(&mut ends));
            ends.is_empty()
        });
    }
}
