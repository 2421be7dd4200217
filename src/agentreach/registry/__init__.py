"""The registry: which tools exist, and which version of a tool each caller gets.

Tools come from the config, from the program that embeds Reach, from the admin API and from sources. Start at
`registry.Registry`. Operators change the registry through `admin.Admin`, and calls read it through the stages in
`resolve`.
"""
