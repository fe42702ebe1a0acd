"""The one path by which files and databases become tables."""
