"""Screens every party's features against the label, and makes one selection over them all."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from veilboost_common.arrays import Array, Flags
from veilboost_common.screening.distances import Points, pair_count
from veilboost_common.screening.labels import Label, rows_to_test
from veilboost_common.screening.methods import (
    Findings,
    distance_findings,
    evidence_findings,
    rank_findings,
)
from veilboost_common.screening.scores import Progress
from veilboost_common.screening.significance import discoveries
from veilboost_common.screening.sources import Source
from veilboost_common.screening_options import ScreenOptions
from veilboost_common.wire.screening_pb2 import ScreeningTerms


@dataclass(frozen=True)
class Outcome:
    """The lists follow the sources."""

    rows: int  # those tested, and the events among them
    events: int | None
    findings: list[Findings]
    selected: list[Flags]


def terms_of(options: ScreenOptions, selection: str = "") -> ScreeningTerms:
    terms = ScreeningTerms(method=options.method, selection=selection)
    if options.method == "iv":
        terms.bins = options.bins
    if options.method == "dcov":
        terms.group_size, terms.min_group_size = options.group_size, options.min_group_size
        terms.case_control = options.sampling == "case-control"
    return terms


def screen(
    sources: Sequence[Source],
    label: Label,
    options: ScreenOptions,
    progress: Progress = lambda done, total: None,
) -> Outcome:
    terms, tested = terms_of(options), np.zeros(len(label.values), np.bool_)
    sample = rows_to_test(label, options)
    tested[sample], label = True, label.take(sample)
    if options.method == "dcov":
        vector: Array = np.empty(pair_count(len(sample)), np.int32)
        peak = Points.of_label(label).vector(slice(0, 1), vector)
    else:
        vector = label.scores()

    counts = dict.fromkeys(sources, (0, 0))

    def examine(source: Source) -> Findings:
        def advance(done: int, total: int) -> None:
            counts[source] = done, total
            progress(*map(sum, zip(*counts.values(), strict=True)))

        features = source.start(terms, tested, vector)
        advance(0, features)
        if options.method == "dcov":
            alpha = options.group_alpha
            return distance_findings(source, features, terms, len(sample), peak, alpha, advance)
        judge = evidence_findings if options.method == "iv" else rank_findings
        return judge(source.sums(advance), vector)

    with ThreadPoolExecutor(len(sources), thread_name_prefix="screening") as pool:
        findings = list(pool.map(examine, sources))
    chosen = discoveries(np.concatenate([found.p_values for found in findings]), options.fdr)
    if options.method == "iv":
        chosen &= np.concatenate([found.statistics for found in findings]) >= options.min_iv
    selected = np.split(chosen, np.cumsum([len(found.p_values) for found in findings])[:-1])
    for source, flags in zip(sources, selected, strict=True):
        source.announce(flags)
    return Outcome(len(sample), label.events, findings, selected)
