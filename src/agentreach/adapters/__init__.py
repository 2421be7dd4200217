"""One module or package per protocol. Each is loaded through its entry point, when a tool first names it."""
