"""Files and base64 in results and arguments, so that a model never has to read or write base64.

A result keeps its base64 for programs. `fields` finds it, `display` shows it to a model as text or by type and size,
`selection` takes it out of a result for a reference, and `arguments` writes it in the form that a tool wants.
"""
