path: distilbert/distilbert-base-uncased  # or any Hub id, Hugging Face folder or run folder
revision: null  # a Hub branch, tag or commit
