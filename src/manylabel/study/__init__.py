"""Comparing methods over datasets: protocols, significance tests, and two published studies."""
