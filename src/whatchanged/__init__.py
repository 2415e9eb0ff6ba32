"""What changed in a language model, by how much, and where."""
