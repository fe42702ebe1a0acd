"""Runs the roles of a protocol against each other in one process."""

import queue
from concurrent.futures import ThreadPoolExecutor

from veilboost_common.errors import PartnerUnreachable
from veilboost_common.protocols.channel import Channel


class MemoryChannel(Channel):
    """`seen` keeps every frame received, for tests of what messages carry."""

    def __init__(self, inbox, outbox, record):
        self.inbox, self.outbox, self.record, self.seen = inbox, outbox, record, []

    def write(self, frame):
        self.outbox.put(frame)

    def read(self):
        frame = self.inbox.get(timeout=300)
        if frame is None:
            self.inbox.put(None)
            raise PartnerUnreachable("the partner left")
        if self.record:
            self.seen.append(frame)
        return frame

    def close(self):
        self.outbox.put(None)


def channel_pair(record=False):
    there, back = queue.SimpleQueue(), queue.SimpleQueue()
    return MemoryChannel(back, there, record), MemoryChannel(there, back, record)


def run_star(initiator, participants, record=False):
    """Call initiator(channels) and each participant(channel). Returns their results in order."""
    pairs = [channel_pair(record) for _ in participants]

    def play(role, argument, channels):
        try:
            return role(argument)
        finally:
            for channel in channels:
                channel.close()

    near = [pair[0] for pair in pairs]
    with ThreadPoolExecutor(len(pairs) + 1) as pool:
        futures = [pool.submit(play, initiator, near, near)]
        for role, (_, far) in zip(participants, pairs, strict=True):
            futures.append(pool.submit(play, role, far, [far]))
    errors = [future.exception() for future in futures if future.exception()]
    if errors:
        raise min(errors, key=lambda error: isinstance(error, PartnerUnreachable))
    return [future.result() for future in futures]


def run_pair(initiator, participant, record=False):
    """Call each role with its end of one channel. Returns both results."""
    return run_star(lambda channels: initiator(channels[0]), [participant], record)
