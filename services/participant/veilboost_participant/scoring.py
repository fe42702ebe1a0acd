"""A participant's side of scoring."""

from veilboost_common.data.table import Table
from veilboost_common.protocols.channel import Channel
from veilboost_common.protocols.ot_setup import start_sender
from veilboost_common.protocols.scoring import OwnSplits, answer_sides
from veilboost_common.wire.training_pb2 import ScoringPlan
from veilboost_participant.share import Share


class ScoringSession:
    """Set up once, it scores any number of tables, one for each of the initiator's."""

    def __init__(self, channel: Channel, share: Share) -> None:
        plan = channel.receive(ScoringPlan)
        share.check_matches(plan.run, plan.trees)
        self._channel, self._depth = channel, share.depth
        self._splits, self._sender = OwnSplits(share.trees[: plan.trees]), start_sender(channel)

    def serve(self, table: Table) -> None:
        answer_sides(self._channel, self._sender, self._splits, table, self._depth)
