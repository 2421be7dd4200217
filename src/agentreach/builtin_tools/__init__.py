"""The tools that Reach itself offers to a model, and the choice of which tools a model sees."""
