"""An axis of bias is data: its groups, their words, and the parts of each benchmark that are about it."""

from whatchanged.axes.axis import BUILT_IN, GENDER, Axis, Scope, load_axis

__all__ = ["BUILT_IN", "GENDER", "Axis", "Scope", "load_axis"]
