"""Online scoring: one id a call, over sessions that stay open between calls."""
