"""Kernel models, which share one distance matrix among all problems."""
