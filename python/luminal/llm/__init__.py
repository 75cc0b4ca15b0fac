"""Text generation with models of the Llama family."""
