"""Primitives. Nothing here touches a socket or a file."""
