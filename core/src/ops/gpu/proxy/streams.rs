//! What a stream asks of the proxy. It is kept until the stream gets there, or as long as a graph has it.

use std::sync::Arc;

use super::ProxiedCall;
use crate::memory::{Action, Atomic, Completion, Grid, Local, Pattern, Place, Reply, Transfer};
use crate::ops::Operation;
use crate::team::TeamState;

/// Each kind first waits for the requests of the stream's earlier kernels.
#[derive(Clone)]
pub(in crate::ops::gpu) enum StreamWork {
    Quiet,
    OneSided(Arc<StreamOperation>),
    Collective(Arc<TeamState>, Arc<ProxiedCall>),
}

/// A [`Local`] that borrows nothing.
#[derive(Clone, Copy)]
pub(in crate::ops::gpu) struct LastingBuffer {
    address: usize,
    on_device: bool,
}

impl LastingBuffer {
    pub(super) fn new(local: Local) -> Self {
        Self { address: local.ptr.expose_provenance(), on_device: local.on_device }
    }

    pub(super) fn get(self) -> Local<'static> {
        Local {
            ptr: std::ptr::with_exposed_provenance_mut(self.address),
            on_device: self.on_device,
            addr: None,
        }
    }
}

/// A checked [`Operation`] that borrows nothing.
pub(in crate::ops::gpu) enum StreamOperation {
    /// With the signal that follows it, if one does.
    Transfer(Place, Action, Box<Grid>, LastingBuffer, Option<(Place, Atomic)>),
    Store(Place, Box<[u8]>),
    Atomic(Place, Atomic, Option<LastingBuffer>),
}

impl StreamOperation {
    pub(in crate::ops::gpu) fn new(operation: Operation<Place>) -> Self {
        let transfer = |place, Transfer { action, pattern, local, .. }, signal| {
            let grid = match pattern {
                Pattern::Grid(grid) => grid.clone(),
                Pattern::Run(len) => Grid::new(len, std::iter::empty()).expect("a run is a grid"),
                Pattern::Indexed { .. } => unreachable!("streams have no indexed transfers"),
            };
            Self::Transfer(place, action, grid.into(), LastingBuffer::new(local), signal)
        };
        match operation {
            Operation::Transfer(place, it) => transfer(place, it, None),
            Operation::PutSignal(place, put, flag, signal) => {
                transfer(place, put, Some((flag, signal)))
            }
            Operation::Store(place, bytes) => Self::Store(place, bytes.into()),
            Operation::Atomic(place, atomic, Reply::Store(old)) => {
                Self::Atomic(place, atomic, Some(LastingBuffer::new(old)))
            }
            Operation::Atomic(place, atomic, _) => Self::Atomic(place, atomic, None),
        }
    }

    /// The operation, which is complete by the next quiet.
    pub(super) fn get(&self) -> Operation<'_, Place> {
        match *self {
            Self::Transfer(place, action, ref grid, local, signal) => {
                let transfer = Transfer {
                    action,
                    pattern: grid.pattern(),
                    local: local.get(),
                    completion: Completion::Deferred,
                };
                signal.map_or(Operation::Transfer(place, transfer), |(flag, signal)| {
                    Operation::PutSignal(place, transfer, flag, signal)
                })
            }
            Self::Store(place, ref bytes) => Operation::Store(place, bytes),
            Self::Atomic(place, atomic, old) => Operation::Atomic(
                place,
                atomic,
                old.map_or(Reply::Discard, |old| Reply::Store(old.get())),
            ),
        }
    }
}
