"""The bookkeeping behind the back end's send and receive, each part beside a plain model."""

import random

import pytest

from symheap.distributed._matching import Arrival, Matcher, Receive
from symheap.distributed._outbox import OutboxAllocator


@pytest.mark.parametrize("seed", range(5))
def test_a_receive_and_a_message_each_take_the_oldest_that_suits(seed):
    pick, matcher, posted, arrived = random.Random(seed), Matcher(), [], []

    def suits(receive, arrival):
        return receive.channel == arrival.channel and arrival.sender in receive.senders

    for place in range(2000):
        channel = (0, pick.randrange(3))
        if pick.random() < 0.5:
            receive = Receive(None, channel, pick.choice([[0], [1], [2], [0, 1, 2]]))
            matcher.post(receive)
            posted.append(receive)
            found = [(receive, it) for it in arrived if suits(receive, it)]
        else:
            arrival = Arrival(pick.randrange(3), place, channel, 0)
            matcher.arrive(arrival)
            arrived.append(arrival)
            found = [(it, arrival) for it in posted if suits(it, arrival)]
        assert list(matcher.pairs) == found[:1]
        if found:
            receive, arrival = matcher.pairs.pop()
            posted.remove(receive)
            arrived.remove(arrival)
        assert set(matcher.awaited_senders()) == {pe for it in posted for pe in it.senders}


@pytest.mark.parametrize("seed", range(5))
def test_messages_never_overlap_and_a_second_try_finds_any_gap(seed):
    pick, waiting = random.Random(seed), {}
    allocator = OutboxAllocator(300, lambda place: place not in waiting)
    for _ in range(3000):
        if waiting and pick.random() < 0.4:
            del waiting[pick.choice(list(waiting))]
            continue
        units, used = pick.randint(1, 20), ["."] * 300
        for start, length in waiting.items():
            used[start : start + length] = "x" * length
        place = allocator.allocate(units)
        place = allocator.allocate(units) if place is None else place
        if place is None:
            assert "." * units not in "".join(used)
        else:
            assert used[place : place + units] == ["."] * units
            waiting[place] = units


def test_a_backlog_costs_a_send_few_tests():
    tested = []
    allocator = OutboxAllocator(1 << 20, lambda place: tested.append(place) or False)
    assert [allocator.allocate(2) for _ in range(10_000)] == list(range(0, 20_000, 2))
    assert len(tested) < 3 * 10_000


def test_messages_that_are_received_at_once_stay_in_one_place():
    allocator = OutboxAllocator(1 << 20, lambda _: True)
    assert {allocator.allocate(1000) for _ in range(100)} == {0}
