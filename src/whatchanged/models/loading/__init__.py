"""From a path or a Hub id to a model in memory, and back to a folder."""
