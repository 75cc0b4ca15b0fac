"""all-MiniLM-L6-v2 from its ONNX file gives what eager PyTorch gives from its own weights."""

import numpy as np
import pytest

import luminal

pytestmark = pytest.mark.full
pytest.importorskip("onnx")
torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
hub = pytest.importorskip("huggingface_hub")

NAME = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = ["A compiler that searches for its kernels finds some that nobody has written.", "It rains."]


@pytest.fixture(scope="module")
def example():
    """The file, a padded batch, and eager's output."""
    tokens = transformers.AutoTokenizer.from_pretrained(NAME)(SENTENCES, padding=True, return_tensors="pt")
    with torch.no_grad():
        expected = transformers.AutoModel.from_pretrained(NAME).eval()(**tokens).last_hidden_state
    return hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), tokens, expected.numpy()


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_equals_eager(example, device):
    path, tokens, expected = example
    model = luminal.compile(path, device=device, budget=0)
    hidden = model(**tokens)["last_hidden_state"]
    print(f"largest difference {np.abs(hidden - expected).max():.1e} of {np.abs(expected).max():.1f}")
    np.testing.assert_allclose(hidden, expected, rtol=0, atol=1e-4)
    (program,) = model.programs
    assert program.device.startswith(device)
