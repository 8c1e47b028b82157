"""Generation with a model on this machine."""
