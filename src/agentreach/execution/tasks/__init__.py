"""Calls that outlast their caller's wait: running them, following them, and polling a back end's jobs."""
