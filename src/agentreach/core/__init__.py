"""The vocabulary that every package shares. Nothing here imports another package of ours."""
