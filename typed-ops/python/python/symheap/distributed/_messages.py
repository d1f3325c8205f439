"""Send and receive.

A sender copies its message into its own outbox, and returns. It then sets its word on the receiver
to the message's number and place. Each header points to the previous one for that receiver, so no
message is lost however many are sent before the receiver looks. The receiver gets the message that
matches, and marks its header, after which the sender uses that room again.
"""

import threading

import numpy as np
import torch

from symheap import Cmp, World
from symheap.distributed._matching import Arrival, Channel, Matcher, Receive
from symheap.distributed._outbox import OutboxAllocator
from symheap.distributed._tensors import as_bytes, flat, writing

# Places in an outbox count these, and a header takes one.
_UNIT = 64
_IS_TAKEN = 4
_PLACE_BITS = 32


class Messages:
    """A PE's messages, of all groups."""

    def __init__(self, world: World) -> None:
        """Allocate the outbox, which is collective. It takes memory only where it is used."""
        self._units = min(world.heap_size() // 4 // _UNIT, 1 << _PLACE_BITS)
        self._outbox = world.alloc(self._units * _UNIT, "uint8", heap="host")
        self._headers = self._outbox.cast("int64").reshape(self._units, -1)
        self._latest = world.alloc(world.n_pes(), "uint64", heap="host")
        self._context = world.ctx()
        self._lock = threading.RLock()
        # The value of `_latest` as last sent to each PE, and as last seen from each.
        self._sent, self._seen = [0] * world.n_pes(), [0] * world.n_pes()
        self._allocator = OutboxAllocator(self._units, self._is_received)
        self._matcher = Matcher()

    def send(self, tensor: torch.Tensor, channel: Channel, receiver: int) -> None:
        """Copy `tensor` out. It waits only while the outbox is full."""
        data = as_bytes(flat(tensor).cpu())
        units = 1 - -len(data) // _UNIT
        if units > self._units:
            message = (
                f"send of {len(data)} bytes, but a message may take a quarter of the heap, "
                f"{(self._units - 1) * _UNIT} bytes: raise SYMHEAP_HEAP_SIZE"
            )
            raise ValueError(message)
        while not self._try_send(data, units, channel, receiver):
            self.progress()
            self._context.relax()

    def _try_send(self, data: torch.Tensor, units: int, channel: Channel, receiver: int) -> bool:
        with self._lock:
            place = self._allocator.allocate(units)
            if place is None:
                return False
            number, previous = divmod(self._sent[receiver], 1 << _PLACE_BITS)
            self._headers[place, : _IS_TAKEN + 1] = np.array([previous, *channel, len(data), 0])
            self._outbox[(place + 1) * _UNIT :][: len(data)] = data
            self._sent[receiver] = ((number + 1) << _PLACE_BITS | place) % (1 << 64)
            self._context.fence()
            self._context.atomic_set(
                self._latest[self._context.my_pe()], self._sent[receiver], receiver
            )
            self._context.quiet()
            return True

    def _is_received(self, place: int) -> bool:
        return self._context.test(self._headers[place, _IS_TAKEN], Cmp.Ne, 0)

    def post(self, receive: Receive) -> None:
        """Have `receive` take the first message that matches, after those posted before."""
        with self._lock:
            self._matcher.post(receive)

    def wait(self, receive: Receive) -> None:
        """Return once `receive` has its message."""
        skip = [pe not in receive.senders for pe in range(len(self._seen))]
        while True:
            with self._lock:
                self.progress()
                if receive.sender is not None:
                    return
                seen = list(self._seen)
            self._context.wait_until_any_vector(self._latest, skip, Cmp.Ne, seen)

    def progress(self) -> None:
        """Give the posted receives the messages that have come for them."""
        with self._lock:
            for sender in self._matcher.awaited_senders():
                self._read_headers(sender)
            while self._matcher.pairs:
                self._deliver(*self._matcher.pairs.popleft())

    def _read_headers(self, sender: int) -> None:
        latest = self._context.signal_fetch(self._latest[sender])
        number, place = divmod(latest, 1 << _PLACE_BITS)
        header, new = np.empty(_IS_TAKEN, np.int64), []
        for _ in range((number - (self._seen[sender] >> _PLACE_BITS)) % (1 << 64 - _PLACE_BITS)):
            self._context.get(header, self._headers[place, :_IS_TAKEN], sender)
            previous, group, tag, size = header.tolist()
            new.append(Arrival(sender, place, (group, tag), size))
            place = previous
        self._seen[sender] = latest
        for arrival in reversed(new):
            self._matcher.arrive(arrival)

    def _deliver(self, receive: Receive, arrival: Arrival) -> None:
        if arrival.size > receive.tensor.nbytes:
            message = f"recv into {receive.tensor.nbytes} bytes, but the message has {arrival.size}"
            receive.error = ValueError(message)
        else:
            with writing(receive.tensor, "cpu") as elements:
                data = self._outbox[(arrival.place + 1) * _UNIT :][: arrival.size]
                self._context.get(as_bytes(elements)[: arrival.size], data, arrival.sender)
        self._context.atomic_set(self._headers[arrival.place, _IS_TAKEN], 1, arrival.sender)
        self._context.quiet()
        receive.sender = arrival.sender
