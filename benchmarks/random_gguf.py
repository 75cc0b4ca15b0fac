"""Writes a GGUF file of a real model's shape and mix of types, with random weights and no tokenizer."""

import argparse
import math
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import gguf
import numpy as np
from numpy.typing import NDArray


class Shape(NamedTuple):
    vocabulary: int
    width: int
    hidden: int
    layers: int
    heads: int
    kv_heads: int
    context: int
    tied: bool


SHAPES = {
    "1b": Shape(128256, 2048, 8192, 16, 32, 8, 131072, tied=True),  # Llama 3.2 1B
    "8b": Shape(128256, 4096, 14336, 32, 32, 8, 8192, tied=False),  # Llama 3 8B
    "tiny": Shape(512, 256, 512, 8, 4, 2, 8192, tied=False),  # for trying the benchmark
}
MIXES = ("Q8_0", "Q4_0", "Q4_K_M")
CHUNK_BYTES = 1 << 24

# For blocks of random bytes: where each f16 factor lies, and the value that gives weights of mean 0 and deviation 1.
FACTORS = {
    "Q8_0": {0: 1 / 74},
    "Q4_0": {0: 1 / 4.6},
    "Q5_0": {0: 1 / 9.2},
    "Q5_1": {0: 1 / 9.2, 2: -15.5 / 9.2},
    "Q4_K": {0: 1 / 259, 2: 7.5 / 259},
    "Q5_K": {0: 1 / 527, 2: 15.5 / 527},
    "Q6_K": {208: 1 / 1366},
}


def random_blocks(kind: str, count: int, deviation: float, random: np.random.Generator) -> NDArray[np.uint8]:
    """[count, bytes per block]. Every bit but those of the factors is random, and they vary from block to block."""
    size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]][1]
    blocks = random.bit_generator.random_raw(-(-count * size // 8)).view(np.uint8)[: count * size].reshape(count, size)
    scales = deviation * (0.75 + 0.5 * random.random(count, np.float32))
    if kind in ("Q4_0", "Q5_0"):
        # Their integers have a mean of -1/2, which real files cancel in the same way.
        scales[random.random(count, np.float32) < 0.5] *= -1
    for offset, factor in FACTORS[kind].items():
        blocks.view(np.float16)[:, offset // 2] = scales * factor
    return np.asarray(blocks)


def tensors(shape: Shape, mix: str) -> Iterator[tuple[str, tuple[int, ...], str]]:
    """Each tensor's name, shape and type, as `llama-quantize` chooses it without an importance matrix."""
    usual = mix.removesuffix("_M")
    output = "Q8_0" if mix == "Q8_0" else "Q6_K"
    width, kv_width, eighth = shape.width, shape.width // shape.heads * shape.kv_heads, shape.layers // 8
    yield "token_embd.weight", (shape.vocabulary, width), output if shape.tied else usual
    for layer in range(shape.layers):
        favoured = not eighth <= layer < 7 * shape.layers // 8 or (layer - eighth) % 3 == 2
        finer = "Q6_K" if mix == "Q4_K_M" and favoured else usual
        yield f"blk.{layer}.attn_norm.weight", (width,), "F32"
        yield f"blk.{layer}.attn_q.weight", (width, width), usual
        yield f"blk.{layer}.attn_k.weight", (kv_width, width), usual
        yield f"blk.{layer}.attn_v.weight", (kv_width, width), finer
        yield f"blk.{layer}.attn_output.weight", (width, width), usual
        yield f"blk.{layer}.ffn_norm.weight", (width,), "F32"
        yield f"blk.{layer}.ffn_gate.weight", (shape.hidden, width), usual
        yield f"blk.{layer}.ffn_up.weight", (shape.hidden, width), usual
        yield f"blk.{layer}.ffn_down.weight", (width, shape.hidden), finer
    yield "output_norm.weight", (width,), "F32"
    if not shape.tied:
        yield "output.weight", (shape.vocabulary, width), output


def write_header(path: Path, shape: Shape, mix: str) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_name("random weights")
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{mix}"])
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(shape.vocabulary)
    writer.add_context_length(shape.context)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.hidden)
    writer.add_block_count(shape.layers)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_rope_dimension_count(shape.width // shape.heads)
    writer.add_rope_freq_base(500000.0)
    for name, sizes, kind in tensors(shape, mix):
        block, size = gguf.GGML_QUANT_SIZES[code := gguf.GGMLQuantizationType[kind]]
        writer.add_tensor_info(name, sizes, np.dtype(np.float32), math.prod(sizes) // block * size, code)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()


def write(path: Path, shape: Shape, mix: str) -> None:
    random = np.random.default_rng(0)
    partial = path.with_name(path.name + ".partial")
    try:
        write_header(partial, shape, mix)
        with partial.open("ab") as file:
            for _, sizes, kind in tensors(shape, mix):
                file.write(bytes(-file.tell() % gguf.GGUF_DEFAULT_ALIGNMENT))
                if kind == "F32":
                    file.write(np.ones(sizes, np.float32).data)
                    continue
                block, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]]
                count, step = math.prod(sizes) // block, CHUNK_BYTES // size
                for done in range(0, count, step):
                    file.write(random_blocks(kind, min(step, count - done), sizes[1] ** -0.5, random).data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def main(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.random_gguf", description=__doc__)
    parser.add_argument("shape", type=str.lower, choices=SHAPES, help="of Llama 3.2 1B or of Llama 3 8B")
    parser.add_argument("mix", type=str.upper, choices=MIXES)
    parser.add_argument("file", type=Path)
    options = parser.parse_args(arguments)
    try:
        write(options.file, SHAPES[options.shape], options.mix)
    except OSError as error:
        print(f"error: cannot write {options.file}: {error.strerror}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
