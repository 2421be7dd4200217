"""Short dependency graphs of calls. There are no loops, no compensation and no scheduler."""
