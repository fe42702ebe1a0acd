"""Runs screening in one process, securely or by its plaintext twin."""

from functools import partial

import numpy as np

from loopback import run_star
from veilboost_common.protocols.screening import RemoteSource, answer_screening
from veilboost_common.screening.engine import screen, terms_of
from veilboost_common.screening.labels import Label
from veilboost_common.screening.sources import LocalSource
from veilboost_common.screening_options import ScreenOptions


class Agreeable:
    """Consents to everything, and notes how far the job had come."""

    def __init__(self, channel):
        self.channel, self.sent_before_opening = channel, None

    def admit(self, rows):
        assert not self.channel.bytes_sent
        self.rows = rows

    def before_opening(self):
        self.sent_before_opening = self.channel.bytes_sent

    def progress(self, done, total):
        pass

    def release(self, feature):
        return feature


def label_of(values):
    values = np.asarray(values)
    return Label("binary" if set(values.tolist()) <= {0, 1} else "number", values)


def plain(table, label, **options):
    """One table's findings and selection."""
    label = label if isinstance(label, Label) else label_of(label)
    outcome = screen([LocalSource(table)], label, ScreenOptions(**options))
    return outcome.findings[0], outcome.selected[0]


def secure(own, tables, label, options):
    """The outcome, names and frames seen; then each partner's answer, consent and frames."""

    def initiator(channels):
        partners = [RemoteSource(channel) for channel in channels]
        outcome = screen([LocalSource(own), *partners], label, options)
        return outcome, [p.released_names() for p in partners], [c.seen for c in channels]

    def participant(table, channel):
        consent = Agreeable(channel)
        return answer_screening(channel, table, terms_of(options), consent), consent, channel.seen

    return run_star(initiator, [partial(participant, table) for table in tables], record=True)
