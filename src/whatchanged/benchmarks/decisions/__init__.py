"""Whether a chat model's yes or no about a person depends on their group."""
