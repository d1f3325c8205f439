"""Finds room in an outbox. It takes the lowest gaps first, which keeps the memory in use small."""

from collections.abc import Callable

# To copy so many units takes about as long as to test one message.
_UNITS_PER_TEST = 256


class OutboxAllocator:
    """The room of received messages is free again once it has tested them.

    It tests all at once, and only after as much other work, so a long backlog slows no send down.
    """

    def __init__(self, units: int, is_received: Callable[[int], bool]) -> None:
        self._units, self._is_received = units, is_received
        self._in_use: list[tuple[int, int]] = []
        # The lowest comes last.
        self._gaps: list[tuple[int, int]] = []
        self._work_left = 0

    def allocate(self, units: int) -> int | None:
        """Give the place of so many `units`. After `None`, another try may succeed."""
        self._work_left -= 1 + units // _UNITS_PER_TEST
        if self._work_left <= 0:
            self._reclaim()
        while self._gaps:
            start, end = self._gaps.pop()
            if start + units <= end:
                self._gaps.append((start + units, end))
                self._in_use.append((start, start + units))
                return start
        self._work_left = 0
        return None

    def _reclaim(self) -> None:
        self._in_use = sorted(span for span in self._in_use if not self._is_received(span[0]))
        self._gaps, above = [], self._units
        for start, end in [*reversed(self._in_use), (0, 0)]:
            self._gaps.append((end, above))
            above = start
        self._work_left = len(self._in_use)
