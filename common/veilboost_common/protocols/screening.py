"""Screening between the initiator and one participant, on rows that they have aligned.

Only the initiator sees a sum. The participant learns the rows tested, which groups passed, and
the selection.
"""

from collections.abc import Container, Iterator
from contextlib import suppress
from typing import NamedTuple, Protocol

import numpy as np
from pydantic import TypeAdapter, ValidationError

from veilboost_common.arrays import Array, Flags, Integers
from veilboost_common.data.aligned import AlignedTable
from veilboost_common.errors import ProtocolError
from veilboost_common.protocols.channel import Bulk, Channel
from veilboost_common.protocols.ot_setup import start_party
from veilboost_common.protocols.stacked_product import (
    Multiplier,
    Product,
    StackedAnswerer,
    StackedAsker,
    StackedShape,
)
from veilboost_common.screening.distances import (
    Points,
    arrange,
    distance_norm,
    halve_groups,
    pair_count,
)
from veilboost_common.screening.labels import LARGEST_SCORE
from veilboost_common.screening.scores import (
    Batch,
    Progress,
    batch_spans,
    most_scores,
    score_batches,
    score_norm,
)
from veilboost_common.screening.significance import MAX_PEAK_CODE
from veilboost_common.screening.sources import Source, Sums, on_rows
from veilboost_common.screening_options import (
    MAX_FEATURES,
    MAX_GROUP_SIZE,
    MAX_IV_BINS,
    MAX_SAMPLE_ROWS,
    MIN_ROWS,
)
from veilboost_common.training_options import MAX_ROWS
from veilboost_common.wire.screening_pb2 import ScreeningOffer, ScreeningTerms

_FLAGS = Bulk("screening.flags", np.uint8)  # the sample, the groups that passed, or the selection
_FEATURES = Bulk("screening.features", np.uint8)  # `sizes` and `has_missing` of `Sums`
_NOTES = Bulk("screening.notes", np.uint32)  # `notes` of `Sums`, or the peak codes of groups
_NAMES_SIZE = Bulk("screening.names_size", np.uint64)
_NAMES = Bulk("screening.names", np.uint8)  # a JSON list
_MAX_NAMES_BYTES = 256 << 20
_TEXTS = TypeAdapter(list[str])


class Consent(Protocol):
    """The participant's say in a job. Any call may raise to end it."""

    def admit(self, rows: int) -> None:
        """Told the number of rows to be tested, before anything is said of them."""

    def before_opening(self) -> None:
        """Called once. Until then, a job that breaks off has disclosed no sum."""

    def progress(self, done: int, total: int) -> None: ...

    def release(self, feature: str) -> str:
        """What the initiator may know the feature as. Empty for nothing."""


class Answered(NamedTuple):
    names: list[str]  # by position
    selected: Flags


def check_terms(terms: ScreeningTerms) -> None:
    allowed = {
        "ranks": True,
        "iv": 2 <= terms.bins <= MAX_IV_BINS,
        "dcov": 1 <= terms.min_group_size <= terms.group_size <= MAX_GROUP_SIZE,
    }
    if not allowed.get(terms.method):
        raise ProtocolError("the partner's screening terms are out of range")


def sums_per_feature(terms: ScreeningTerms) -> int:
    """The most that a job opens. Halving a group of m takes fewer than 2 m tests."""
    return 2 if terms.method == "dcov" else most_scores(terms)


def most_tested_rows(terms: ScreeningTerms) -> int:
    return MAX_SAMPLE_ROWS if terms.method == "dcov" else MAX_ROWS


def product_shape(terms: ScreeningTerms, rows: int, features: int) -> StackedShape:
    if terms.method == "dcov":
        shape = StackedShape(pair_count(rows), distance_norm(rows), distance_norm(rows))
        return shape.for_rows(3 * features // terms.group_size)
    shape = StackedShape(rows, score_norm(terms, rows), LARGEST_SCORE * rows**0.5)
    return shape.for_rows(features * most_scores(terms))


class RemoteSource(Source):
    """The initiator's role. The participant must already have the terms."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def start(self, terms: ScreeningTerms, tested: Flags, vector: Array) -> int:
        if terms.method == "dcov":
            self.announce(tested)
        self._terms, self._rows = terms, int(tested.sum())
        self._features = self._channel.receive(ScreeningOffer).features
        if self._features > MAX_FEATURES:
            raise ProtocolError(f"the partner offers more than {MAX_FEATURES:,} features")
        party = start_party(self._channel, is_initiator=True)
        self._asker = StackedAsker(party, product_shape(terms, self._rows, self._features), vector)
        return self._features

    def sums(self, progress: Progress) -> Sums:
        described = np.empty((2, self._features), np.int64)
        for batch in batch_spans(self._features, self._rows):
            described[:, batch] = self._channel.receive_array(_FEATURES, *described[:, batch].shape)
            if described[0, batch].max() > most_scores(self._terms):
                raise ProtocolError("the partner announced too many scores for a feature")
            self._asker.expect(int(described[0, batch].sum()))
            progress(batch.stop, self._features)
        sizes, has_missing = described
        return Sums(sizes, has_missing, self._receive_notes(int(sizes.sum())), self._asker.open())

    def measure(self, groups: list[slice]) -> tuple[Integers, Integers]:
        self._asker.expect(len(groups))
        peaks = self._receive_notes(len(groups))
        return self._asker.open(), peaks

    def announce(self, flags: Flags) -> None:
        self._channel.send_array(_FLAGS, np.packbits(flags))

    def released_names(self) -> list[str]:
        """By position, and empty where withheld. They follow the selection."""
        size = int(self._channel.receive_array(_NAMES_SIZE, 1)[0])
        if size > _MAX_NAMES_BYTES:
            raise ProtocolError("the partner's feature names are too long")
        with suppress(ValidationError):
            names = _TEXTS.validate_json(bytes(self._channel.receive_array(_NAMES, size)))
            if len(names) == self._features:
                return names
        raise ProtocolError("the partner's screening.names message is malformed")

    def _receive_notes(self, count: int) -> Integers:
        notes = self._channel.receive_array(_NOTES, count).astype(np.int64)
        if notes.max(initial=0) > (self._rows if self._terms.method == "iv" else MAX_PEAK_CODE):
            raise ProtocolError("the partner's screening.notes message is out of range")
        return notes


def answer_screening(
    channel: Channel, table: AlignedTable, terms: ScreeningTerms, consent: Consent
) -> Answered:
    """The participant's role, on terms that have passed `check_terms`."""
    if terms.method == "dcov":
        table = on_rows(table, _receive_flags(channel, table.rows))
    if not MIN_ROWS <= table.rows <= most_tested_rows(terms):
        raise ProtocolError("the partner asked to screen too few or too many rows")
    consent.admit(table.rows)
    channel.send(ScreeningOffer(features=len(table.features)))
    party = start_party(channel, is_initiator=False)
    answerer = StackedAnswerer(party, product_shape(terms, table.rows, len(table.features)))
    answer = _answer_groups if terms.method == "dcov" else _answer_sums
    names, tested = answer(channel, answerer, table, terms, consent)
    selected = _receive_flags(channel, len(names))
    released = [consent.release(name) if at in tested else "" for at, name in enumerate(names)]
    payload = np.frombuffer(_TEXTS.dump_json(released), np.uint8)
    channel.send_array(_NAMES_SIZE, np.array([len(payload)]))
    channel.send_array(_NAMES, payload)
    return Answered(names, selected)


def _answer_sums(
    channel: Channel,
    answerer: StackedAnswerer,
    table: AlignedTable,
    terms: ScreeningTerms,
    consent: Consent,
) -> tuple[list[str], Container[int]]:
    """The features by position, and the positions that had a test of their own."""
    notes = [np.empty(0, np.int64)]
    batches = score_batches(table, terms, consent.progress, _multiply_batch, answerer.multiplier)
    for described, products, batch_notes in batches:
        channel.send_array(_FEATURES, described)
        answerer.send(products)
        notes.append(batch_notes)
    consent.before_opening()
    channel.send_array(_NOTES, np.concatenate(notes))
    answerer.open()
    return list(table.features), range(len(table.features))


def _multiply_batch(
    batch: Batch, multiplier: Multiplier
) -> tuple[Array, Iterator[Product], Integers]:
    products = multiplier.multiply(len(batch.notes), batch.rows)
    return np.stack([batch.sizes, batch.has_missing]), products, batch.notes


def _answer_groups(
    channel: Channel,
    answerer: StackedAnswerer,
    table: AlignedTable,
    terms: ScreeningTerms,
    consent: Consent,
) -> tuple[list[str], Container[int]]:
    names, points = arrange(table)
    tested: set[int] = set()
    runner, multiplier = table.runner, answerer.multiplier
    shared = runner.share(points), runner.share(multiplier)

    def passes(groups: list[slice]) -> Flags:
        portions, peaks = runner.portions(len(groups), multiplier.shape.piece_rows), []
        calls = ((groups[some], *shared) for some in portions)
        for products, some_peaks in runner.map(_multiply_groups, calls):
            answerer.send(products)
            peaks.append(some_peaks)
        channel.send_array(_NOTES, np.concatenate(peaks))
        answerer.open()
        tested.update(group.start for group in groups if group.stop - group.start == 1)
        return _receive_flags(channel, len(groups))

    consent.before_opening()
    halve_groups(len(names), terms, passes, consent.progress)
    return names, tested


def _multiply_groups(
    groups: list[slice], points: Points, multiplier: Multiplier
) -> tuple[Iterator[Product], Integers]:
    """The peaks are filled in as the products are taken."""
    peaks = np.empty(len(groups), np.int64)
    return multiplier.multiply(len(groups), lambda p: points.vectors(groups[p], peaks[p])), peaks


def _receive_flags(channel: Channel, count: int) -> Flags:
    return np.unpackbits(channel.receive_array(_FLAGS, -(-count // 8)), count=count) > 0
