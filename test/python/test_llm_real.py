"""SmolLM2 with its real weights."""

import sys

import pytest

from tools import run

pytestmark = pytest.mark.full
NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
MESSAGES = [{"role": "user", "content": "Tell me a long story about a lighthouse keeper."}]


def test_greedy_tokens_equal_those_of_transformers():
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    import luminal.llm

    prompt = transformers.AutoTokenizer.from_pretrained(NAME).apply_chat_template(
        MESSAGES, add_generation_prompt=True, return_tensors="pt", return_dict=True
    )
    peer = transformers.AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)
    expected = peer.generate(**prompt, max_new_tokens=64, do_sample=False)[0, prompt["input_ids"].shape[1] :].tolist()
    assert len(expected) == 64
    answer = luminal.llm.load(NAME, budget=0).generate(MESSAGES, max_tokens=64)
    assert "".join(answer)
    assert list(answer.tokens) == expected


def generate(device):
    command = [sys.executable, "-m", "luminal", "generate", NAME, "--raw", "-p", "Paris is", "-n", 3, "-c", 8]
    return run(*command, "--budget=0", f"--device={device}", timeout=3600).stdout


@pytest.mark.parametrize("device", ["vulkan", "cuda"])
def test_a_gpu_writes_what_the_cpu_does(device, bounded_cuda):
    text = generate("cpu")
    assert len(text.split()) >= 2
    assert generate(device) == text
