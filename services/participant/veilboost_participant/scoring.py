"""A participant's side of scoring."""

from veilboost_common.arrays import Array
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
        self.splits, self.sender = OwnSplits(share.trees[: plan.trees]), start_sender(channel)

    def serve(self, table: Table | Array) -> None:
        """A table, or the values that the rules of `splits` have read from one."""
        answer_sides(self._channel, self.sender, self.splits, table, self._depth)
