"""Scripts: Python that a model writes over its tools, which runs in a sandbox whose only way out is the pipeline.

A script is a plan that grows as it runs. Each `call` adds a step, so `plans` stores a paused script, resumes it after a
decision or a new account, and recognises its repeats. This package adds only what differs:

- `service` takes a request, and `runner` makes the calls that the script waits for;
- `sandbox` drives Monty, the interpreter, whose workers `slots` shares among the callers;
- `script` is the stored state, and `outcomes` words it;
- `values` turns what leaves the sandbox into JSON.
"""
