"""Granite 4.0 350M, which was trained for tools and so chooses calls by itself."""

import contextlib
import shutil
from pathlib import Path
from typing import Literal

from huggingface_hub import snapshot_download

from . import backends, to_gguf
from .install import CACHE
from .servers import Server

NAME = "granite"


def gguf() -> Path:
    """The weights at q8_0 with their own chat template, downloaded and converted on first use."""
    path, weights = CACHE / "granite-4.0-350m-q8_0.gguf", CACHE / "hf" / "granite-4.0-350m"
    if not path.exists():
        files, unfinished = ["*.json", "*.jinja", "model.safetensors", "merges.txt"], path.with_suffix(".part")
        snapshot_download(f"ibm-granite/{weights.name}", local_dir=weights, allow_patterns=files)
        to_gguf.convert(weights, unfinished)
        unfinished.rename(path)
        shutil.rmtree(weights)
    return path


def add_to_ollama(server: Server, template: Literal["tools", "plain"]) -> str:
    """Adds the model and returns its name. With the plain template, Ollama refuses tools."""
    name = f"{NAME}-{template}"
    backends.add_model(server, name, gguf(), Path(__file__).with_name(f"{name}.Modelfile").read_text())
    return name


def llama_server(*flags: str) -> contextlib.AbstractContextManager[Server]:
    """llama-server with the model's own template, serving it as `NAME`."""
    return backends.llama_server(gguf(), *flags, name=NAME)


def llama_cpp_python() -> contextlib.AbstractContextManager[Server]:
    """llama-cpp-python with the model's own template, serving it as `NAME`."""
    return backends.llama_cpp_python(gguf(), "--model_alias", NAME)
