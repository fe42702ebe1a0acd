"""The initiator's stored selection, with the ranked table behind it."""

import math
from typing import Literal

import polars as pl
from pydantic import BaseModel

from veilboost_common.data.table import Table
from veilboost_common.node.screening import unnamed
from veilboost_common.node.state import Node
from veilboost_common.screening.cells import describe_evidence_cells
from veilboost_common.screening.engine import Outcome
from veilboost_common.screening_options import ScreenOptions


class EvidenceBin(BaseModel):
    values: str  # what it holds. Of a partner's bins, only that of missing values is known.
    rows: int
    events: int
    woe: float  # ln(its share of the events / its share of the controls)


class RankedFeature(BaseModel):
    party: str
    feature: str  # a partner's is its name, an alias or "#position", as its policy has it
    selected: bool
    # A chi-square for `ranks`, a squared distance correlation for `dcov`, or an information value.
    # None for a constant, and for a feature discarded with its group.
    statistic: float | None
    p_value: float
    bins: list[EvidenceBin] = []


class Selection(BaseModel):
    version: Literal[1] = 1
    job: str  # the same at every party
    options: ScreenOptions
    features: dict[str, int]  # how many each party has, the initiator first
    selected: dict[str, list[str]]  # best first
    ranking: list[RankedFeature]  # best first

    def table(self) -> pl.DataFrame:
        bin_type = pl.Struct(
            {"values": pl.String, "rows": pl.Int64, "events": pl.Int64, "woe": pl.Float64}
        )
        schema = pl.Schema(
            {"party": str, "feature": str, "selected": bool, "statistic": float, "p_value": float}
        )
        if self.options.method == "iv":
            schema["bins"] = pl.List(bin_type)
        rows = [ranked.model_dump(include=set(schema)) for ranked in self.ranking]
        return pl.DataFrame(rows, schema).with_row_index("rank", 1)


def stored_selection(node: Node, name: str) -> Selection:
    return node.selections.load(node.selections.get(name).job, Selection)


def make_selection(
    job: str, options: ScreenOptions, outcome: Outcome, names: dict[str, list[str]], own: Table
) -> Selection:
    """`names` has each party's features by position, in the outcome's order: `own` first."""
    ranking = []
    for at, (party, features) in enumerate(names.items()):
        found, selected = outcome.findings[at], outcome.selected[at]
        for position, name in enumerate(features):
            statistic, bins = found.statistics[position], found.bins.get(position, [])
            if math.isnan(statistic) and not name:
                continue
            if bins and at == 0:
                held = describe_evidence_cells(own, name, options.bins)
            else:
                held = ["(missing)" * one.missing for one in bins]
            ranking.append(
                RankedFeature(
                    party=party,
                    feature=name or unnamed(position),
                    selected=selected[position],
                    statistic=None if math.isnan(statistic) else statistic,
                    p_value=found.p_values[position],
                    bins=[
                        EvidenceBin(values=values, rows=one.rows, events=one.events, woe=one.woe)
                        for values, one in zip(held, bins, strict=True)
                    ],
                )
            )
    by_test = options.method != "iv"
    ranking.sort(key=lambda r: (r.statistic is None, r.p_value * by_test, -(r.statistic or 0)))
    return Selection(
        job=job,
        options=options,
        features={party: len(features) for party, features in names.items()},
        selected={
            party: [r.feature for r in ranking if r.selected and r.party == party]
            for party in names
        },
        ranking=ranking,
    )
