"""Who may call what, with which arguments, how often, and on whose word."""
