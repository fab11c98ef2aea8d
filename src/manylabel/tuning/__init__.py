"""Choosing parameters, decisions and models from held-out predictions."""
