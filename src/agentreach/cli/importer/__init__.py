"""`reach init --from`, which puts Reach in front of the servers of an MCP client.

`clients` knows where each client keeps its file, `reading` and `servers` turn that file into `Server`s, `rules` applies
the client's permissions to them, `writing` makes reach.yaml, and `report` tells the user what to do next.
"""
