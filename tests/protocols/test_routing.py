import numpy as np
import pytest

from loopback import run_pair
from sharing import random_words
from veilboost_common.protocols.ot_setup import start_receiver, start_sender
from veilboost_common.protocols.routing import RouteAnswerer, RouteAsker
from veilboost_common.row_sets import to_bitmap, to_flags


def route(rows, turns, levels):
    """`levels` maps a level to its nodes and their sides.

    Returns the bitmaps that the initiator derives, by level, and the frames that it received.
    """
    trees, depth = turns.shape[:2]

    def ask(channel):
        receiver, router = start_receiver(channel), RouteAsker(channel, trees, rows, depth)
        found = {}
        for level, (nodes, _) in levels.items():
            router.ask(receiver, level, nodes, turns)
            found[level] = router.second_sides(nodes)
        return found, channel.seen

    def answer(channel):
        sender, router = start_sender(channel), RouteAnswerer(channel, trees, rows, depth)
        for level, (nodes, sides) in levels.items():
            router.answer(sender, level, nodes, sides)

    return run_pair(ask, answer, record=True)[0]


@pytest.mark.parametrize(
    ("trees", "rows", "depth"), [(1, 1, 3), (3, 64, 7), (40, 2001, 4), (2, 65_601, 3), (2, 130, 12)]
)
def test_each_row_gets_its_side_at_its_own_node(trees, rows, depth):
    rng, words = np.random.default_rng(rows), -(-rows // 64)
    turns, levels, places = random_words(rng, (trees, depth, words)), {}, []
    at = np.ones((trees, rows), np.int64)
    for level in range(depth):
        reached = np.array([(tree, n) for tree in range(trees) for n in np.unique(at[tree])])
        # The partner owns only some nodes, and none at all of some levels.
        nodes = reached[rng.random(len(reached)) < (1 if level == depth - 1 else level % 3 / 2)]
        if len(nodes):
            levels[level] = nodes, random_words(rng, (len(nodes), words))
            for (tree, number), sides in zip(*levels[level], strict=True):
                there = to_bitmap(at[tree] == number)[:words]
                turns[tree, level] = turns[tree, level] & ~there | sides & there
        places.append(at)
        at = 2 * at + to_flags(turns[:, level], rows)
    found, _ = route(rows, turns, levels)
    for level, (nodes, sides) in levels.items():
        members = places[level][nodes[:, 0]] == nodes[:, 1:]
        assert not (to_flags(found[level] ^ sides, rows) & members).any()
