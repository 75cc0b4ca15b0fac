"""Published architectures as `transformers` defines them, with random weights: speed does not depend on the values."""

import torch
import transformers as hf
from torch import Tensor, nn

from benchmarks.workloads import Case, Workload, rand


class FirstOutput(nn.Module):
    def __init__(self, model: nn.Module, **options: bool):
        super().__init__()
        self.model, self.options = model, options

    def forward(self, x: Tensor) -> Tensor:
        return self.model(x, return_dict=False, **self.options)[0]


def minilm() -> Case:
    config = hf.BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)
    return FirstOutput(hf.BertModel(config)), (torch.randint(30000, (1, 128)),)


def gpt2() -> Case:
    return FirstOutput(hf.GPT2LMHeadModel(hf.GPT2Config()), use_cache=False), (torch.randint(50000, (1, 128)),)


def smollm2() -> Case:
    config = hf.LlamaConfig(
        vocab_size=49152,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=30,
        num_attention_heads=9,
        num_key_value_heads=3,
        tie_word_embeddings=True,
    )
    return FirstOutput(hf.LlamaForCausalLM(config), use_cache=False), (torch.randint(49000, (1, 128)),)


def resnet50() -> Case:
    return FirstOutput(hf.ResNetForImageClassification(hf.ResNetConfig())), (rand(1, 3, 224, 224),)


MODELS = {
    "minilm": Workload(minilm, 2.87e9),
    "gpt2": Workload(gpt2, 31.9e9),
    "smollm2": Workload(smollm2, 35.0e9),
    "resnet50": Workload(resnet50, 8.2e9),
}
