"""From a sentence to a tool's arguments, by rules or by an LLM."""
