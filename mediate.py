"""The same as `whatchanged mediate`. See `python mediate.py --help`."""

from whatchanged.cli.launch import launch

if __name__ == "__main__":
    launch("mediate")
