"""Tables, figures and sentences for what `comparison/` has decided. They are made from result files alone."""
