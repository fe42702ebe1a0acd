"""Counts the ids that all parties hold, and keeps them if asked."""

from typing import Any

import numpy as np

from veilboost_common.errors import InputError
from veilboost_common.node.records import Job
from veilboost_common.node.state import Node
from veilboost_initiator.node.parameters import AlignParameters
from veilboost_initiator.node.run import Kind, Plan, Run


def plan(node: Node, job: Job, parameters: AlignParameters) -> Plan:
    if not job.partners:
        raise InputError("aligning needs a partner: give --with PARTNER:DATASET")
    return Plan(features=0)


def run(run: Run, parameters: AlignParameters) -> dict[str, Any]:
    run.connect()
    rows = run.align()
    partner_rows = {link.name: link.sizes[0] for link in run.links}
    run.finish()
    snapshot = run.dataset()
    if parameters.export:
        run.keep_output(snapshot.given_ids()[np.sort(rows)])
    return {"rows": len(rows), "unmatched": snapshot.rows - len(rows), "partner_rows": partner_rows}


KIND = Kind(AlignParameters, plan, run)
