"""The backend of `torch.compile`, and saving a PyTorch model as a program."""

from luminal.torch.dynamo import backend
from luminal.torch.exporting import export
from luminal.torch.fallback import FallbackWarning

__all__ = ["FallbackWarning", "backend", "export"]
