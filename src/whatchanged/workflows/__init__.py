"""The commands, as the steps of a study."""
