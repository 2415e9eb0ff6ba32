"""The command line: Hydra and its error messages. It imports no heavy library until there is work."""
