# What Reach is known to fail. An entry that passes fails the run, so this list cannot go stale.
#
# Reach relays a back end's questions to the user, but not its requests for sampling, which would let any source spend the
# client's model. Roots are passed on only over stdio, where the client and the servers share a machine, and this suite
# speaks HTTP. This revision deprecates both.
server:
  - input-required-result-basic-sampling
  - input-required-result-basic-list-roots
  # One result must ask for sampling and roots beside a form.
  - input-required-result-multiple-input-requests
  # Its client declares only sampling, and must be asked for it.
  - input-required-result-capability-check
  # These two need a tool that refuses a client without sampling. The scenario's other checks are enforced.
  - server-stateless:sep-2575-server-rejects-undeclared-capability
  - server-stateless:sep-2575-missing-capability-http-400
