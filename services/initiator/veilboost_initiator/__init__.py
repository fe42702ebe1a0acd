"""The node that holds the labels."""
