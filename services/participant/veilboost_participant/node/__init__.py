"""The participant's node: its policy, and its side of the sessions that partners open."""
