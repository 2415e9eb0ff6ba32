"""Lightning: modules, data modules, callbacks and loggers."""
