"""BBQ, and files of questions in its layout."""
