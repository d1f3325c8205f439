"""What PyTorch waits on."""

from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from symheap.distributed._matching import Receive
from symheap.distributed._messages import Messages


class Done(dist.Work):
    """An operation that is complete, or has been enqueued on the current stream."""

    def __init__(self, tensors: list[torch.Tensor]) -> None:
        super().__init__()
        self._tensors = tensors
        self._stream = (
            torch.cuda.current_stream(tensors[0].device) if tensors and tensors[0].is_cuda else None
        )

    def wait(self, timeout: timedelta | None = None) -> bool:  # noqa: ARG002
        """Have the current stream follow the operation."""
        if self._stream is not None:
            current = torch.cuda.current_stream(self._stream.device)
            if current != self._stream:
                current.wait_stream(self._stream)
        return True

    def is_completed(self) -> bool:
        return self._stream is None or self._stream.query()

    def result(self) -> list[torch.Tensor]:
        self.wait()
        return self._tensors

    def get_future(self) -> torch.futures.Future[Any]:
        devices: list[Any] = [] if self._stream is None else [self._stream.device]
        future: torch.futures.Future[Any] = torch.futures.Future(devices=devices)
        future.set_result(self.result())
        return future


class Receiving(Done):
    """A receive, which happens when this or any other is waited for or tested."""

    def __init__(self, messages: Messages, receive: Receive, members: list[int]) -> None:
        super().__init__([receive.tensor])
        self._messages, self._receive, self._members = messages, receive, members
        messages.post(receive)

    def wait(self, timeout: timedelta | None = None) -> bool:  # noqa: ARG002
        self._messages.wait(self._receive)
        if self._receive.error is not None:
            raise self._receive.error
        return True

    def is_completed(self) -> bool:
        self._messages.progress()
        return self._receive.sender is not None

    def _source_rank(self) -> int:
        return -1 if self._receive.sender is None else self._members.index(self._receive.sender)

    source_rank = _source_rank
