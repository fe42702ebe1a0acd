"""Times id alignment on 18-digit ids, half of them common, from CSV file to CSV file."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from two_processes import measure, parser_with_peer, run_peer
from veilboost_common.protocols.alignment import align_initiator, align_participant


def play(path, initiates, channel, warming_up):
    ids = pl.read_csv(path, infer_schema=False, n_rows=100 if warming_up else None)["id"]
    if initiates:
        rows = align_initiator([channel], ids, [len(ids)])
    else:
        rows = align_participant(channel, ids, len(ids))
    ids.gather(rows).to_frame().write_csv(path.with_suffix(".common.csv"))
    return len(rows)


def main():
    parser = parser_with_peer(__doc__)
    parser.add_argument("ids", type=int, nargs="?", default=1_000_000, help="ids a side")
    arguments = parser.parse_args()
    count = arguments.ids
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, "initiator.csv"), Path(folder, "participant.csv")]
        for first, path in zip((0, count // 2), paths, strict=True):
            numbers = np.random.default_rng(first).permutation(count) + first
            pl.DataFrame({"id": numbers * 2654435761 + 10**17}).write_csv(path)
        print("veilboost", measure(partial(play, paths[0], True), partial(play, paths[1], False)))
    if arguments.peer:
        print("secretflow", run_peer(arguments.peer, "peer_psi.py", count, "KKRT"))


if __name__ == "__main__":
    main()
