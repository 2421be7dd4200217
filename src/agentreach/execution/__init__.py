"""Running a call within bounds: timeouts, retries, circuit breakers, queues, fallbacks and the cache.

Each module is a stage. `invoke` is the end of the pipeline, where the adapter is called.
"""
