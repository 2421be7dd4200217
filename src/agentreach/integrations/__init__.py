"""One small module for each agent framework. Each imports its framework, so none is imported here."""
