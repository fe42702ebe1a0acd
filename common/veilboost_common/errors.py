"""The failures that users see. Each carries the command line's exit status."""


class VeilboostError(Exception):
    exit_status = 1


class InputError(VeilboostError):
    """Bad usage or data. Its text may quote cells, so it is never sent to a partner."""

    exit_status = 2


class PolicyRefusal(VeilboostError):
    """A participant's policy forbids the request. The text names the setting."""

    exit_status = 3


class PartnerUnreachable(VeilboostError):
    """The connection could not be made, broke or stalled. Trying again may work."""

    exit_status = 4


class ProtocolError(VeilboostError):
    """A partner sent something that the protocol does not allow at this point."""
