"""The back end for a model behind an OpenAI-style server, such as vLLM, llama.cpp or Ollama."""
