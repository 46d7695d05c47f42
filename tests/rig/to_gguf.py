"""Writes Granite 4.0's dense weights, as downloaded from the hub, as a q8_0 GGUF. It needs no torch."""

import json
from collections.abc import Iterator
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  (teaches numpy bfloat16)
import numpy as np
from safetensors import safe_open

ARCHITECTURE = gguf.MODEL_ARCH.GRANITE


def tensors(folder: Path, heads: dict[str, int]) -> Iterator[tuple[str, np.ndarray]]:
    for path in sorted(folder.glob("*.safetensors")):
        with safe_open(path, "numpy") as file:
            for name in file.keys():  # noqa: SIM118  (not a dict)
                data = file.get_tensor(name).astype(np.float32)
                # llama.cpp rotates neighbouring rows of a head, where the hub's weights rotate its halves.
                if count := heads.get(name.split(".")[-2]):
                    data = data.reshape(count, 2, -1, data.shape[1]).swapaxes(1, 2).reshape(data.shape)
                if "shared_mlp.input_linear" in name:
                    for part, half in zip(("gate", "up"), np.split(data, 2), strict=True):
                        yield name.replace("shared_mlp.input_linear", f"mlp.{part}_proj"), half
                else:
                    yield name.replace("shared_mlp.output_linear", "mlp.down_proj"), data


def add_tokenizer(writer: gguf.GGUFWriter, folder: Path, size: int) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    kind = gguf.TokenType
    known = {number: (text, kind.NORMAL) for text, number in tokenizer["model"]["vocab"].items()}
    for token in tokenizer["added_tokens"]:
        known[token["id"]] = (token["content"], kind.CONTROL if token["special"] else kind.USER_DEFINED)
    texts, kinds = zip(*(known.get(number, (f"[PAD{number}]", kind.UNUSED)) for number in range(size)), strict=True)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("dbrx")
    writer.add_token_list(texts)
    writer.add_token_types(kinds)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def convert(folder: Path, out: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(out, gguf.MODEL_ARCH_NAMES[ARCHITECTURE])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_dimension_count(config["hidden_size"] // heads["q_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_attention_scale(config["attention_multiplier"])
    writer.add_embedding_scale(config["embedding_multiplier"])
    writer.add_residual_scale(config["residual_multiplier"])
    writer.add_logit_scale(config["logits_scaling"])
    add_tokenizer(writer, folder, config["vocab_size"])

    names, q8 = gguf.get_tensor_name_map(ARCHITECTURE, config["num_hidden_layers"]), gguf.GGMLQuantizationType.Q8_0
    for name, data in tensors(folder, heads):
        packed, kind = (gguf.quantize(data, q8), q8) if data.ndim == 2 else (data, None)
        writer.add_tensor(f"{names[name.removesuffix('.weight')]}.weight", packed, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
