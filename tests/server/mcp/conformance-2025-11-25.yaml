# What Reach is known to fail. An entry that passes fails the run, so this list cannot go stale.
# Each is an optional capability that Reach does not declare.
server:
  # Sampling, since deprecated, would let any source spend the client's model, outside every grant.
  - tools-call-sampling
  # Logging is deprecated too. Callers share a source's connection, so one could be sent the log of another's call.
  - logging-set-level
  - tools-call-with-logging
