"""Tables, bins and histograms."""
