"""Screens every party's features, and stores the selection."""

from typing import Any

import numpy as np

from veilboost_common.arrays import Integers
from veilboost_common.datasets.snapshot import Snapshot
from veilboost_common.errors import InputError
from veilboost_common.node import ledger
from veilboost_common.node.aligned import aligned
from veilboost_common.node.records import Job, to_fields
from veilboost_common.node.screening import FEATURES_AT_ONCE, screening_subjects
from veilboost_common.node.state import Node
from veilboost_common.protocols.screening import RemoteSource, sums_per_feature
from veilboost_common.screening.engine import screen, terms_of
from veilboost_common.screening.labels import Label, check_label, rows_to_test, sampling_note
from veilboost_common.screening.sources import LocalSource
from veilboost_initiator.node.parameters import ScreenParameters
from veilboost_initiator.node.run import Kind, Plan, Run
from veilboost_initiator.selection import make_selection, stored_selection


def plan(node: Node, job: Job, parameters: ScreenParameters) -> Plan:
    snapshot = node.datasets.open(job.dataset)
    if not (job.partners or snapshot.features):
        raise InputError(f"the data set {job.dataset} has no features, and there is no partner")
    label = _read_label(snapshot, np.arange(snapshot.rows))
    check_label(label, parameters.options, "the data set's rows")
    return Plan(
        product=("selection", parameters.selection),
        replace=parameters.replace,
        features=FEATURES_AT_ONCE,
    )


def run(run: Run, parameters: ScreenParameters) -> dict[str, Any]:
    options, snapshot = parameters.options, run.dataset()
    terms = terms_of(options, parameters.selection)
    run.connect(lambda _: terms)
    rows = run.align()
    table = aligned(snapshot, rows, runner=run.runner)
    label = _read_label(snapshot, rows)
    sample = rows_to_test(label, options)
    tested = len(sample)
    for link in run.links:
        run.enter(link, *screening_subjects(terms, link.releases), rows=tested)
        run.enter(link, ledger.SCREENING_SUMS, rows=tested, amount=sums_per_feature(terms))

    run.meter.begin("screen")
    own, partners = (
        LocalSource(table),
        {link.name: RemoteSource(link.channel) for link in run.links},
    )
    outcome = screen(
        [own, *partners.values()], label, options, lambda *count: run.step("screening", *count)
    )
    names = {name: source.released_names() for name, source in partners.items()}
    run.finish()
    names = {run.node.settings.name: own.names} | names
    selection = make_selection(run.job.id, options, outcome, names, table)
    summary = {
        "method": options.method,
        "label": label.kind,
        "rows": len(rows),
        "rows_tested": outcome.rows,
        "events_tested": outcome.events,
        "features": selection.features,
        "tests": sum(found.tests for found in outcome.findings),
        "secure_tests": sum(found.tests for found in outcome.findings[1:]),
        "selected": selection.selected,
        "note": sampling_note(label, options, sample),
    }
    stored = summary | {"dataset": run.job.dataset, "options": to_fields(options)}
    run.node.selections.put(run.job.id, parameters.selection, selection, stored, complete=True)
    return summary | {"selection": parameters.selection, "unmatched": snapshot.rows - len(rows)}


def selection_for(node: Node, job: Job, name: str | None) -> tuple[str, tuple[str, ...]]:
    """The job that made a selection, and this node's features in it, if `job` can train on it.

    With no name, they are no job and every feature.
    """
    snapshot = node.datasets.open(job.dataset)
    if name is None:
        return "", tuple(snapshot.features)
    selection = stored_selection(node, name)
    (_, own), *others = selection.selected.items()
    theirs = dict(others)
    if not any(selection.selected.values()):
        raise InputError(f"the selection {name} is empty: no feature passed its test")
    for partner in job.partners:
        if partner.name not in theirs:
            raise InputError(f"the selection {name} was made without {partner.name}")
        if not theirs[partner.name]:
            raise InputError(
                f"the selection {name} has no feature of {partner.name}; train without that partner"
            )
    if not (own or job.partners):
        raise InputError(f"the selection {name} has none of this node's features; give --with")
    return selection.job, tuple(map(snapshot.resolve, own))


def _read_label(snapshot: Snapshot, rows: Integers) -> Label:
    info = snapshot.info.label
    if info is None:
        raise InputError("this data set has no label: add it again with --label")
    if info.numeric and info.positive is None:
        return Label("number", snapshot.label_numbers()[rows])
    codes, levels = snapshot.label_classes()
    if info.positive is None:
        return Label("classes", codes[rows])
    return Label("binary", (codes[rows] == levels.index(info.positive)).astype(np.int64))


KIND = Kind(ScreenParameters, plan, run)
