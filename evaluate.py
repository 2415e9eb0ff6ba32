"""The same as `whatchanged evaluate`. See `python evaluate.py --help`."""

from whatchanged.cli.launch import launch

if __name__ == "__main__":
    launch("evaluate")
