"""What both nodes record alike about a screening job."""

from collections.abc import Collection

from veilboost_common.node import ledger
from veilboost_common.node.ledger import Subject
from veilboost_common.wire.screening_pb2 import ScreeningTerms

# Features pass through in batches, so a job plans on memory for no more than these.
FEATURES_AT_ONCE = 4096

_TERMS = Subject("screening_terms", "initiator", "The method, and the selection's name")
_FEATURES = Subject("feature_count", "participant", "How many features it has")
_SELECTION = Subject("selection", "initiator", "Which of the participant's features are selected")
_GROUPS = Subject("passed_groups", "initiator", "Which groups of features passed their test")
_BLIND = Subject("sample", "initiator", "A sample of the common rows, drawn without the labels")
_CASE_CONTROL = Subject(
    "case_control_sample",
    "initiator",
    "A sample that keeps the events, and so that the rows outside it are controls",
)
_NOTES = {
    "ranks": Subject(
        "score_peaks", "participant", "Each feature's number of scores, and their peaks"
    ),
    "dcov": Subject("score_peaks", "participant", "The peak distance of each feature tested alone"),
    "iv": Subject("bin_sizes", "participant", "The number of rows in each bin of each feature"),
}
_RELEASES = (
    Subject(ledger.FEATURE_NAMES.name, "participant", "The name of each feature tested"),
    Subject(ledger.FEATURE_ALIASES.name, "participant", "An alias for each feature tested"),
)


def screening_subjects(terms: ScreeningTerms, releases: Collection[str]) -> list[Subject]:
    """`releases` names the participant's choices. The sums are entered as they are spent."""
    subjects = [_TERMS, _FEATURES, _NOTES[terms.method], _SELECTION]
    if terms.method == "dcov":
        subjects += [_CASE_CONTROL if terms.case_control else _BLIND, _GROUPS]
    return subjects + [subject for subject in _RELEASES if subject.name in releases]


def unnamed(position: int) -> str:
    """How both parties refer to a feature whose owner releases no name."""
    return f"#{position + 1}"
