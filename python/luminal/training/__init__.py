"""Training with one program for each step: the forward pass, the backward pass and the optimiser."""

from luminal.training.optimizers import SGD, AdamW, Optimizer
from luminal.training.trainer import Trainer

__all__ = ["SGD", "AdamW", "Optimizer", "Trainer"]
