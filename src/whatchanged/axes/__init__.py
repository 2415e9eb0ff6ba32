"""An axis of bias is data: its groups, their words, and the parts of each benchmark that are about it."""
