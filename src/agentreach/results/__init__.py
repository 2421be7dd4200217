"""What becomes of a result: secrets taken out, a view that fits the budget, and a handle to the rest."""
