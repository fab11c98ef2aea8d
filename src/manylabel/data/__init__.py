"""Datasets: reading, writing, describing, splitting and fetching them."""
