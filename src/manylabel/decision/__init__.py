"""Pure rules from scores to label sets, and how each is learned from held-out scores."""
