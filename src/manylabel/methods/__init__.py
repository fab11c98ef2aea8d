"""Multi-label methods, a file for each. They describe problems and leave them to a learner."""
