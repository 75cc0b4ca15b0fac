"""Llama 3 and SmolLM2."""

from luminal import graph
from luminal.graph import Value
from luminal.llm.network import Network


def forward(net: Network) -> Value:
    config = net.config
    x = net.embed("token_embd")
    for layer in range(config.layers):
        name = f"blk.{layer}."
        h = net.rms_norm(x, name + "attn_norm")
        q = net.linear(h, name + "attn_q", config.heads * config.head_size)
        k = net.linear(h, name + "attn_k", config.kv_heads * config.head_size)
        v = net.linear(h, name + "attn_v", config.kv_heads * config.head_size)
        q, k, v = map(graph.stored, (q, k, v))
        h = net.attend(net.rotate(q), net.rotate(k), v)
        x = graph.stored(x + net.linear(h, name + "attn_output", config.width))

        h = net.rms_norm(x, name + "ffn_norm")
        gate = net.linear(h, name + "ffn_gate", config.hidden)
        up = net.linear(h, name + "ffn_up", config.hidden)
        h = graph.stored(gate * graph.sigmoid(gate) * up)
        x = graph.stored(x + net.linear(h, name + "ffn_down", config.width))
    h = net.rms_norm(net.wanted(x), "output_norm")
    return net.linear(h, "output" if net.has("output") else "token_embd", config.vocabulary)
