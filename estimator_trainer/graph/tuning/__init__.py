"""Sessions that run a graph faster on the CPU, with no change to the graph or to its results."""
