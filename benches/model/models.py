"""The models that the benchmarks run on Ollama."""

from typing import Literal

import requests
from rig import backends, granite, servers

NAMES = ["granite", "smollm2"]
HELP = "Granite 4.0 350M or SmolLM2-1.7B-Instruct"


def load(ollama: servers.Server, model: str, template: Literal["tools", "plain"]) -> str:
    """Adds a model and loads it, so that the first task is like the others. Returns its name."""
    if model == "granite":
        name = granite.add_to_ollama(ollama, template)
    else:
        name = f"smollm2:1.7b-{template}"
        text = backends.TOOLS_TEMPLATE if template == "tools" else backends.PLAIN_TEMPLATE
        backends.create(ollama, name, backends.gguf("1.7B"), text)
    requests.post(f"{ollama.url}/api/generate", json={"model": name}, timeout=600).raise_for_status()
    return name
