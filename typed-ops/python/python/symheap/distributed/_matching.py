"""Pairs receives with messages. Each takes the oldest of the other kind that suits it."""

import dataclasses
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
        self._arrivals: dict[tuple[Channel, int], deque[Arrival]] = {}
        self._posted: dict[tuple[Channel, int], OrderedDict[Receive, None]] = {}
        # How many of those receives each sender could serve.
        self._awaited: Counter[int] = Counter()
        self.pairs: deque[tuple[Receive, Arrival]] = deque()

    def awaited_senders(self) -> list[int]:
        return [sender for sender, count in self._awaited.items() if count]

    def post(self, receive: Receive) -> None:
        for sender in receive.senders:
            if queue := self._arrivals.get((receive.channel, sender)):
                self.pairs.append((receive, queue.popleft()))
                if not queue:
                    del self._arrivals[receive.channel, sender]
                return
        for sender in receive.senders:
            self._posted.setdefault((receive.channel, sender), OrderedDict())[receive] = None
            self._awaited[sender] += 1

    def arrive(self, arrival: Arrival) -> None:
        key = (arrival.channel, arrival.sender)
        if key not in self._posted:
            self._arrivals.setdefault(key, deque()).append(arrival)
            return
        receive = next(iter(self._posted[key]))
        for sender in receive.senders:
            queue = self._posted[receive.channel, sender]
            del queue[receive]
            if not queue:
                del self._posted[receive.channel, sender]
            self._awaited[sender] -= 1
        self.pairs.append((receive, arrival))
