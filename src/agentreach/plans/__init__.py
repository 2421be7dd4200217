"""Several calls in one request, where later steps may use earlier results."""
