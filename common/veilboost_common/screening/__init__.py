"""Feature screening: the statistics, the searches and the selection, free of any cipher."""
