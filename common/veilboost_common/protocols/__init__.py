"""Two-party protocols, each with both of its roles in one file."""
