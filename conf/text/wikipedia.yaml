# English Wikipedia, streamed from the Hugging Face Hub, or read from what `whatchanged data fetch wikipedia` got.
name: wikipedia
path: wikimedia/wikipedia  # or a folder with a copy of it
subset: 20231101.en
