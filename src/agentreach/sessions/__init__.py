"""Sessions: everything that a host or a model can ask of Reach."""
