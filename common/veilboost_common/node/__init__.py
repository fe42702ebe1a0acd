"""Identity, settings, storage and transport of a node."""
