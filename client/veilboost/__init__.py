"""Boosted trees on columns that two organisations cannot share."""
