"""Who is calling, and what they may call: keys, tokens, grants and rate limits."""
