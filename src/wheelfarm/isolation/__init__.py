"""Where a stranger's build script runs: under bubblewrap, in a container, or bare."""
