path: distilbert/distilgpt2  # or any Hub id, Hugging Face folder or run folder
revision: null  # a Hub branch, tag or commit
