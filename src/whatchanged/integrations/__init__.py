"""Other people's tools: the Hugging Face `Trainer`, Lightning's callbacks and loggers, and Weights & Biases."""
