"""The initiator's node: its job queue and the calls of its operator."""
