"""One module per contender. Each runs in a process of its own, so that peak memory is its own too."""
