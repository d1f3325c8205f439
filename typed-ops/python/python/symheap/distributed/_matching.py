"""Pairs receives with messages. Each takes the oldest of the other kind that suits it."""

import dataclasses
import itertools
from collections import Counter, OrderedDict, deque
from typing import NamedTuple

import torch

# The group's number, and the tag.
Channel = tuple[int, int]


class Arrival(NamedTuple):
    """A message that waits at `place` in its sender's outbox."""

    sender: int
    place: int
    channel: Channel
    size: int


@dataclasses.dataclass(eq=False)
class Receive:
    """A receive that has been posted. PE numbers are the world's."""

    tensor: torch.Tensor
    channel: Channel
    senders: list[int]
    sender: int | None = None
    error: ValueError | None = None


class Matcher:
    """The receives and messages that lack a partner, in a queue for each channel and sender."""

    def __init__(self) -> None:
        # Each message has a number, in the order of arrival.
        self._arrivals: dict[tuple[Channel, int], deque[tuple[int, Arrival]]] = {}
        self._numbers = itertools.count()
        self._posted: dict[tuple[Channel, int], OrderedDict[Receive, None]] = {}
        # How many of those receives each sender could serve.
        self._awaited: Counter[int] = Counter()
        self.pairs: deque[tuple[Receive, Arrival]] = deque()

    def awaited_senders(self) -> list[int]:
        return [sender for sender, count in self._awaited.items() if count]

    def post(self, receive: Receive) -> None:
        queues = (self._arrivals.get((receive.channel, sender)) for sender in receive.senders)
        if oldest := min(filter(None, queues), key=lambda queue: queue[0], default=None):
            _, arrival = oldest.popleft()
            if not oldest:
                del self._arrivals[arrival.channel, arrival.sender]
            self.pairs.append((receive, arrival))
            return
        for sender in receive.senders:
            self._posted.setdefault((receive.channel, sender), OrderedDict())[receive] = None
            self._awaited[sender] += 1

    def arrive(self, arrival: Arrival) -> None:
        key = (arrival.channel, arrival.sender)
        if key not in self._posted:
            self._arrivals.setdefault(key, deque()).append((next(self._numbers), arrival))
            return
        receive = next(iter(self._posted[key]))
        for sender in receive.senders:
            queue = self._posted[receive.channel, sender]
            del queue[receive]
            if not queue:
                del self._posted[receive.channel, sender]
            self._awaited[sender] -= 1
        self.pairs.append((receive, arrival))
