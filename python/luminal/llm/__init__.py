"""Text generation with models of the Llama family, from GGUF files or from Hugging Face. docs/llm.md is the manual."""

from luminal.llm.model import ContextError, Generation, Model, load

__all__ = ["ContextError", "Generation", "Model", "load"]
