//! What the cards of a node share beyond the heaps. It is made with the job's first GPU heap.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::{Arc, Mutex};

use super::beacon::{Counter, MAX_TEAMS, SLOT};
use super::memory::Pinned;
use super::state::TABLE_LEN;
use super::streams::Streams;
use super::{DeviceMemory, Gpu};
use crate::Result;
use crate::collective::{Call, Collective, Exchange, mix_text};
use crate::job::{Node, share_file};
use crate::memory::SharedFile;
use crate::team::Team;

pub(crate) struct Link {
    pub(super) gpu: Arc<Gpu>,
    /// Every seat's beacon slots.
    counters: Pinned,
    /// A number for each seat that is equal for those on one card.
    pub(super) cards: Box<[u64]>,
    /// What kernels know of each team.
    pub(super) table: DeviceMemory,
    /// Where each module that was compiled at run time keeps its state.
    pub(super) states: Mutex<Vec<usize>>,
    pub(crate) streams: Streams,
}

impl Link {
    fn offset(seat: usize, slot: usize, counter: Counter) -> usize {
        (seat * MAX_TEAMS + slot) * SLOT + counter as usize * size_of::<u64>()
    }

    /// A counter's address on the card.
    pub(super) fn counter(&self, seat: usize, slot: usize, counter: Counter) -> *mut u8 {
        self.counters.on_card(Self::offset(seat, slot, counter))
    }

    pub(super) fn count(&self, seat: usize, slot: usize, counter: Counter) -> u64 {
        let word = self.counters.on_host(Self::offset(seat, slot, counter));
        // SAFETY: the word is aligned and in the mapping. The load pairs with the card's fence.
        unsafe { AtomicU64::from_ptr(word.cast()).load(Acquire) }
    }
}

impl Node {
    /// Collective over the world. Opens every PE's card and links them, unless that has been done.
    pub(crate) fn link_cards(&self, exchange: &impl Exchange) -> Result<&Link> {
        if let Some(link) = self.link.get() {
            return Ok(link);
        }
        let open = |gpu: &Arc<Gpu>| {
            let card = mix_text(0, &gpu.card.runtime.bus_id()?);
            Ok((gpu.clone(), card, gpu.reserve(TABLE_LEN)?))
        };
        let (gpu, card, table) = exchange.agree(self.open_gpu().and_then(open))?;
        let (cards, neighbours) = (exchange.gather(card), self.placement.neighbours());
        let file = || SharedFile::create("symheap-counters", neighbours.len() * MAX_TEAMS * SLOT);
        let pin = |file: SharedFile| {
            Pinned::new(&gpu.card, Arc::new(file.map(rustix::param::page_size())?))
        };
        let counters = share_file(exchange, &self.placement, file, pin)?;
        let cards: Box<[_]> = neighbours.iter().map(|&pe| cards[pe]).collect();
        gpu.card.is_shared.store(cards.iter().filter(|&&other| other == card).count() > 1, Relaxed);
        let link = Link {
            gpu,
            counters,
            cards,
            table,
            states: Mutex::default(),
            streams: Streams::default(),
        };
        let link = self.link.get_or_init(|| link);
        self.expect(self.beacons.teams().iter().try_for_each(|team| link.record(team)));
        self.expect(self.publish());
        Ok(link)
    }
}

impl Team {
    /// Collective over the world, which this team must be. Readies the job for streams and kernels.
    #[track_caller]
    pub fn open_gpu(&self, call: &'static str) -> Result<()> {
        let round = self.begin(call, Call::of(Collective::OpenGpu));
        let link = self.job().node.link_cards(&round)?;
        round.agree(link.gpu.card.kernels().map(drop))
    }
}
