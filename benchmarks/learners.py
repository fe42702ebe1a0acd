"""Times each learner, objective and cipher between two processes, from binning to the last leaf."""

import argparse
import time
from functools import partial

from problems import XGBOOST_OBJECTIVES, blank_model, generated, suited_to
from two_processes import measure
from veilboost_common.data.cache import Cache
from veilboost_initiator.rounds import Examples
from veilboost_initiator.training import train
from veilboost_participant.share import Share
from veilboost_participant.training import Grant, serve_training

_OPEN = {"split_search": "open"}
CASES = {
    **{objective: {"objective": objective, "trees": 10} for objective in XGBOOST_OBJECTIVES},
    "logistic-open": {"trees": 10, **_OPEN},
    "logistic-paillier": {"trees": 1, "cipher": "paillier"},
    "forest": {"learner": "forest", "trees": 10},
    "cart": {"learner": "cart"},
    "cart-4-classes": {"learner": "cart", "objective": "softmax", **_OPEN},
    "id3": {"learner": "id3", **_OPEN},
    "c45": {"learner": "c45", **_OPEN},
}


def problem_for(rows, features, settings, warming_up):
    draw = suited_to(settings.get("objective", "logistic"), features)
    return generated(draw, 200 if warming_up else rows, 1)


def initiate(rows, features, settings, channel, warming_up):
    problem, marks = problem_for(rows, features, settings, warming_up), []
    model = blank_model(problem.labels, 1, depth=2 if warming_up else 5, **settings)
    examples = Examples(problem.tables[0], problem.labels)
    train(
        model, examples, [channel], Cache(), on_prepared=lambda: marks.append(time.perf_counter())
    )
    each = (time.perf_counter() - marks[0]) / len(model.trees)
    return {
        "trees": len(model.trees),
        "nodes": sum(len(t.nodes) for t in model.trees),
        "each": each,
    }


def participate(rows, features, settings, channel, warming_up):
    table = problem_for(rows, features, settings, warming_up).tables[1]
    serve_training(channel, table, Share(run="run"), Grant(), Cache(), lambda share: None)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=CASES, action="append", help="by default, every case")
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--features", type=int, default=10, help="at the participant")
    arguments = parser.parse_args()
    print(f"{'depth 5':18} trees  nodes  s a tree  wall s   CPU s       MB")
    for name in arguments.only or CASES:
        given = arguments.rows, arguments.features, CASES[name]
        timed = measure(partial(initiate, *given), partial(participate, *given))
        trees, nodes, each = timed["results"][0].values()
        whole = f"{timed['wall']:7.2f} {sum(timed['cpu']):7.2f} {timed['traffic_MB']:8.1f}"
        print(f"{name:18} {trees:5} {nodes:6} {each:9.3f} {whole}", flush=True)


if __name__ == "__main__":
    main()
