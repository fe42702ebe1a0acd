"""Scores a file of applicants with a partner, as a scheduler might each night.

    python score_batch.py ~/.veilboost risk telco:usage applicants.csv scores.parquet

Running it again on the same file, after a crash or a failure, picks up the same job. So a batch
is not charged to the partner's quota twice. The exit status is that of the command line.
"""

import argparse
import hashlib
import sys
from pathlib import Path

from veilboost import Client, VeilboostError


def score(node: Client, model: str, partners: dict[str, str], source: Path, output: Path) -> None:
    trained = node.model(model)
    with source.open("rb") as file:
        batch = f"batch-{hashlib.file_digest(file, 'sha256').hexdigest()[:16]}"
    if batch not in [dataset.name for dataset in node.datasets()]:
        id, missing = trained.summary["id"], trained.summary.get("missing", [])
        node.add_dataset(batch, source, id=id, missing=missing, for_scoring=True)

    request = f"{batch} {trained.job} {partners}"
    job = node.submit("predict", batch, partners, {"model": model}, request_id=request)
    node.resume(job.id)  # changes nothing unless an earlier run failed
    job = node.wait(job.id, lambda now: print(now.state, now.step, file=sys.stderr))

    node.output(job.id).write_parquet(output)
    node.remove_dataset(batch)
    print(f"job {job.id}: {job.result['scored']} scored, {job.result['unmatched']} unmatched")
    for entry in node.audit(job=job.id):
        print(f"{entry.sender} told {entry.recipient}: {entry.detail}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Score a file of applicants with a partner.")
    parser.add_argument("home", help="the initiator's directory")
    parser.add_argument("model")
    parser.add_argument("partner", help="PARTNER:DATASET")
    parser.add_argument("source", type=Path, help="the applicants")
    parser.add_argument("output", type=Path, help="a Parquet file for the scores")
    given = parser.parse_args()
    partner, _, dataset = given.partner.partition(":")
    try:
        with Client(given.home) as node:
            score(node, given.model, {partner: dataset}, given.source, given.output)
    except VeilboostError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)


if __name__ == "__main__":
    main()
