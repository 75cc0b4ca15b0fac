"""Luminal searches for fast tensor kernels."""
