"""Synthetic datasets with a chosen cardinality and label dependency."""
