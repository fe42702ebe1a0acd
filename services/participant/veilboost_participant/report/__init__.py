"""A participant's report on its share of a model: what was used, and what was disclosed."""

from collections import Counter

from veilboost_common.node.records import Report
from veilboost_common.node.state import Node
from veilboost_common.pages.disclosures import concerning
from veilboost_common.pages.rendering import render
from veilboost_participant.share import Share


def share_report(node: Node, name: str) -> Report:
    label = node.models.get(name)
    share, training = node.models.load(label.job, Share), node.jobs.find(label.job)
    result = training.result if training else {}
    splits = Counter(rule.feature for tree in share.trees for rule in tree.values())
    batches = (job for job in node.jobs.newest() if job.kind == "predict")
    scorings = [job for job in batches if job.result.get("model") == label.job]
    jobs = {label.job, result.get("selection"), *(job.id for job in scorings)}
    dataset = label.summary.get("dataset")
    columns = node.datasets.get(dataset).info["columns"] if dataset in node.datasets.names() else []
    html = render(
        __name__,
        "share.html",
        name=name,
        node=node.settings.name,
        label=label,
        trees=len(share.trees),
        splits=splits,
        in_trees=Counter(f for tree in share.trees for f in {r.feature for r in tree.values()}),
        at_roots=Counter(tree[1].feature for tree in share.trees if 1 in tree),
        unused=[column["name"] for column in columns if column["name"] not in splits],
        scorings=scorings,
        result=result,
        disclosures=concerning(node.ledger, jobs, [label.owner], label.updated),
    )
    figures = {"model": name, "trees": len(share.trees), "splits": dict(splits)}
    return Report(html=html, figures=figures)
