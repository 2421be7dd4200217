"""Access control: who is calling, which tools and arguments the caller may use, and how often.

`identity` and `jwt` turn a bearer secret into a `principal`. `grants` decides what an agent may call, with the help of
`conditions` and `rule_checks`. `rate_limit` counts the calls.
"""
