"""What a caller is shown of its tools: search results, descriptions and listings, in the versions that it will run."""
