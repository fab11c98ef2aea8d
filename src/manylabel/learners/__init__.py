"""Learners: each turns a batch of problems into a fitted bank."""
