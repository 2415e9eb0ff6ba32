"""The same as `whatchanged train`. See `python train.py --help`."""

from whatchanged.cli.launch import launch

if __name__ == "__main__":
    launch("train")
