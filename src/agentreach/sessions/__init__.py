"""Sessions, through which a model or its host finds tools, calls them and reads their results."""
