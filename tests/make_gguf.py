"""Writes a Llama-architecture hub model as an 8-bit GGUF file: make_gguf.py MODEL OUTPUT"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401 (teaches numpy bfloat16)
import numpy as np
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

SETTINGS = {
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "block_count": "num_hidden_layers",
    "feed_forward_length": "intermediate_size",
    "head_count": "num_attention_heads",
    "head_count_kv": "num_key_value_heads",
    "rope_freq_base": "rope_theta",
    "layer_norm_rms_eps": "rms_norm_eps",
    "vocab_size": "vocab_size",
}


def add_vocabulary(writer, folder):
    tokenizer = json.loads((folder / "tokenizer.json").read_text("utf-8"))
    tokens = {id: text for text, id in tokenizer["model"]["vocab"].items()}
    kinds = dict.fromkeys(range(len(tokens)), gguf.TokenType.NORMAL)
    kinds |= {
        added["id"]: gguf.TokenType.CONTROL
        for added in tokenizer["added_tokens"]
        if added["special"]
    }
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([tokens[id] for id in kinds])
    writer.add_token_types(list(kinds.values()))
    writer.add_add_bos_token(False)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def add_weights(writer, folder, config):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head = config["hidden_size"] // config["num_attention_heads"]
    writer.add_rope_dimension_count(head)
    # transformers rotates the two halves of a head, and llama.cpp rotates neighbouring pairs.
    paired = np.arange(head).reshape(2, -1).T.ravel()
    for source, weights in load_file(folder / "model.safetensors").items():
        name, weights = names.get_name(source, try_suffixes=[".weight"]), weights.astype(np.float32)
        if source.endswith(("q_proj.weight", "k_proj.weight")):
            weights = weights[np.add.outer(np.arange(0, len(weights), head), paired).ravel()]
        kind = gguf.GGMLQuantizationType["F32" if weights.ndim == 1 else "Q8_0"]
        writer.add_tensor(name, gguf.quantize(weights, kind), raw_dtype=kind)


def convert(model, output):
    folder = Path(snapshot_download(model, allow_patterns=["*.json", "model.safetensors"]))
    config = json.loads((folder / "config.json").read_text("utf-8"))
    partial = output.with_suffix(".partial")
    writer = gguf.GGUFWriter(partial, "llama")
    for setting, key in SETTINGS.items():
        getattr(writer, f"add_{setting}")(config[key])
    add_vocabulary(writer, folder)
    add_weights(writer, folder, config)
    for part in ("header", "kv_data", "tensors"):
        getattr(writer, f"write_{part}_to_file")()
    writer.close()
    partial.rename(output)


convert(sys.argv[1], Path(sys.argv[2]))
