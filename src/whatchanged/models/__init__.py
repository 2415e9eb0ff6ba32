"""Model families, loading and scoring."""
