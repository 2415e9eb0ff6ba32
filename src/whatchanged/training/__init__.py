"""Training with Lightning: continued pretraining, fine-tuning, and the machinery that they share."""
