"""All that judges: two models compared, runs arranged as a study, and the paper's claims."""
