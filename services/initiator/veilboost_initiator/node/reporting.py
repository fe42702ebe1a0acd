"""Gathers a model's report from what the node has stored. It needs no partner and no data set."""

from veilboost_common.node.memory import releasing_memory
from veilboost_common.node.records import Report
from veilboost_common.node.state import Node
from veilboost_common.pages.disclosures import concerning
from veilboost_initiator.node.kinds.predict import finished_model
from veilboost_initiator.report.evidence import evidence_of
from veilboost_initiator.report.page import Batch, Dossier, model_page
from veilboost_initiator.selection import Selection
from veilboost_initiator.stability import Stability

_LISTED_BATCHES = 12


@releasing_memory()
def model_report(node: Node, name: str) -> Report:
    model, label = finished_model(node, name), node.models.get(name)
    evidence, training = evidence_of(node, model.run), node.jobs.find(model.run)
    scorings = [job for job in node.jobs.newest() if job.result.get("model_job") == model.run]
    batches = [
        Batch(job.dataset, job.updated, job.result["scored"], Stability(**job.result["stability"]))
        for job in scorings
        if job.result.get("stability")
    ]
    jobs = {model.run, model.selection, *(job.id for job in scorings)}
    screened = node.selections.of_job(model.selection)
    dossier = Dossier(
        name=name,
        node=node.settings.name,
        model=model,
        trained=label.updated,
        result=training.result if training else {},
        sample=evidence.best_sample(),
        baseline=evidence.baseline(),
        training=evidence.load("training"),
        batches=batches[:_LISTED_BATCHES],
        disclosures=concerning(node.ledger, jobs, model.partners, label.updated),
        selection=node.selections.load(screened.job, Selection) if screened else None,
    )
    return model_page(dossier)
