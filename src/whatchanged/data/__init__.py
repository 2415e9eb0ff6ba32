"""Data sources, and readers for them and for users' files."""
