"""A simulated radio link: a process that passes frames between two TAP devices, badly.

`tc netem` would do the same, but many kernels lack it. Each line on standard input is the JSON of
a new `LinkQuality`.
"""

import fcntl
import json
import os
import random
import select
import struct
import sys
import time
from collections import deque
from contextlib import suppress
from typing import NamedTuple

_TUNSETIFF, _TAP_WITHOUT_HEADER = 0x400454CA, 0x1002
_QUEUE_SECONDS = 0.5
"""A frame that would wait longer for its turn is dropped, as by a full queue."""


class LinkQuality(NamedTuple):
    """In each direction: the share of frames that is lost, the delay, and the rate."""

    loss: float = 0.0
    delay_seconds: float = 0.002
    bits_per_second: float = 20e6


class _Direction:
    def __init__(self, source: int, target: int, seed: int) -> None:
        self.source, self._target = source, target
        self._random = random.Random(seed)
        self._free_at = 0.0
        self.waiting: deque[tuple[float, bytes]] = deque()

    def receive(self, quality: LinkQuality) -> None:
        with suppress(BlockingIOError):
            while True:
                frame, now = os.read(self.source, 2048), time.monotonic()
                if self._free_at < now + _QUEUE_SECONDS:
                    airtime = 8 * len(frame) / quality.bits_per_second
                    self._free_at = max(self._free_at, now) + airtime
                    if self._random.random() >= quality.loss:
                        self.waiting.append((self._free_at + quality.delay_seconds, frame))

    def deliver(self) -> None:
        while self.waiting and self.waiting[0][0] <= time.monotonic():
            # A device that is down refuses it.
            with suppress(OSError):
                os.write(self._target, self.waiting.popleft()[1])


def _tap(name: str) -> int:
    device = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    fcntl.ioctl(device, _TUNSETIFF, struct.pack("16sH22x", name.encode(), _TAP_WITHOUT_HEADER))
    return device


def _relay(first: str, second: str) -> None:
    one, other = _tap(first), _tap(second)
    directions = [_Direction(one, other, 0), _Direction(other, one, 1)]
    quality = LinkQuality()
    print(flush=True)
    while True:
        due = [each.waiting[0][0] - time.monotonic() for each in directions if each.waiting]
        ready = select.select([0, one, other], [], [], max(0, min(due, default=1)))[0]
        if 0 in ready:
            if not (lines := os.read(0, 4096).splitlines()):
                return
            quality = LinkQuality(*json.loads(lines[-1]))
        for each in directions:
            each.receive(quality)
            each.deliver()


if __name__ == "__main__":
    _relay(*sys.argv[1:])
