"""The check of a machine with an NVIDIA GPU, and the bundle that carries it there. See docs/cuda.md."""
