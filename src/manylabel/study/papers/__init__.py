"""Published experiments, each a description on top of `compare`."""
