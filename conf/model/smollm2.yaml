path: HuggingFaceTB/SmolLM2-135M  # or any Hub id, Hugging Face folder or run folder
revision: null  # a Hub branch, tag or commit
