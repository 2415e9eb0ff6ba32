"""What an analysis declares, and how it is prepared and run."""

from whatchanged.analysis.contract import Analysis, Inputs, Prepared, prepare

__all__ = ["Analysis", "Inputs", "Prepared", "prepare"]
