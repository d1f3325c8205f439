//! The objects behind C's team and context handles.
//!
//! A handle points to a slot that is never freed, only emptied and used again. So a handle that
//! outlives its object gets a message, and not somebody else's memory.

use std::cell::UnsafeCell;
use std::collections::VecDeque;
use std::sync::Mutex;

use crate::runtime::lock;

pub(super) struct Slot<T>(UnsafeCell<Option<T>>);

// SAFETY: a slot changes only under its table's lock, and the standard forbids the use of a handle
// while another thread destroys it.
unsafe impl<T: Send + Sync> Sync for Slot<T> {}

impl<T> Slot<T> {
    /// The object, unless it has been destroyed.
    #[inline(always)]
    pub(super) fn get(&self) -> Option<&T> {
        // SAFETY: as for `Sync`.
        unsafe { &*self.0.get() }.as_ref()
    }

    fn replace(&self, object: Option<T>) -> Option<T> {
        // SAFETY: as for `Sync`.
        unsafe { self.0.get().replace(object) }
    }
}

pub(super) struct Table<T: 'static>(Mutex<Slots<T>>);

struct Slots<T: 'static> {
    all: Vec<&'static Slot<T>>,
    /// The longest empty comes first, so that a stale handle stays recognisable.
    empty: VecDeque<&'static Slot<T>>,
}

impl<T> Table<T> {
    pub(super) const fn new() -> Self {
        Self(Mutex::new(Slots { all: Vec::new(), empty: VecDeque::new() }))
    }

    pub(super) fn insert(&self, object: T) -> &'static Slot<T> {
        let mut slots = lock(&self.0);
        let slot = slots.empty.pop_front().unwrap_or_else(|| {
            let slot = &*Box::leak(Box::new(Slot(None.into())));
            slots.all.push(slot);
            slot
        });
        slot.replace(Some(object));
        slot
    }

    pub(super) fn remove(&self, slot: &'static Slot<T>) {
        let mut slots = lock(&self.0);
        if slot.replace(None).is_some() {
            slots.empty.push_back(slot);
        }
    }

    pub(super) fn remove_where(&self, is_doomed: impl Fn(&T) -> bool) {
        let Slots { all, empty } = &mut *lock(&self.0);
        for slot in all.iter().filter(|slot| slot.get().is_some_and(&is_doomed)) {
            slot.replace(None);
            empty.push_back(slot);
        }
    }
}
