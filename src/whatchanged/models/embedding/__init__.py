"""The back end for embedding models."""
