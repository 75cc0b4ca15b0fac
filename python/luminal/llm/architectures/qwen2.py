"""Qwen2 and Qwen2.5: Llama with biases on the queries, keys and values, which `linear` finds in the checkpoint."""

from luminal.llm.architectures.llama import forward

__all__ = ["forward"]
