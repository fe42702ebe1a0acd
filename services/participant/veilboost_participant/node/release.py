"""What a partner may know this node's features as."""

from veilboost_common.crypto.randomness import derive_key
from veilboost_common.node import ledger
from veilboost_participant.node.session import Session

_SUBJECTS = {"none": [], "alias": [ledger.FEATURE_ALIASES], "name": [ledger.FEATURE_NAMES]}


class Release:
    """The policy's feature_release, as it stood when the session began."""

    def __init__(self, session: Session) -> None:
        self._choice, self._partner = session.policy().feature_release, session.partner.name
        self._secret = session.node.home.credential("node").key
        self.subjects = _SUBJECTS[self._choice]

    def __call__(self, feature: str) -> str:
        """Empty for nothing."""
        if self._choice == "alias":
            # Keyed, so that an alias is the same in every job and says nothing of the name.
            digest = derive_key("feature alias", self._secret, self._partner, feature)
            return f"feature-{digest.hex()[:10]}"
        return feature if self._choice == "name" else ""
