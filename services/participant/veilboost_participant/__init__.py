"""The node that contributes features."""
