"""Measures the request guard. Its tools, tasks and hostile goals are all model-written."""
