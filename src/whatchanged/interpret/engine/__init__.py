"""Forward passes that start, stop and are patched at any block. They know no data set and no statistic."""
