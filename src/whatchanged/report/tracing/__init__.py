"""What `trace` found, as a record, in the terminal and on a page."""
