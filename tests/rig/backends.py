"""Real backends, and SmolLM2 to run on them."""

import contextlib
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from huggingface_hub import snapshot_download

from . import install
from .install import CACHE, run
from .servers import Server, free_port, start

# One thread is faster than two when anything else is running.
ONE_THREAD = {"MKL_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
PARAMETERS = ["stop <|im_end|>", "temperature 0", "num_thread 1", "repeat_penalty 1.0"]

PLAIN_TEMPLATE = """{{- range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
"""

TOOLS_TEMPLATE = """{{- if .Tools }}<|im_start|>system
These functions are available:
<tools>
{{- range .Tools }}
{"type": "function", "function": {{ json .Function }}}
{{- end }}
</tools>
To use one, reply with:
<tool_call>
{"name": <function name>, "arguments": <JSON object>}
</tool_call><|im_end|>
{{ end }}
{{- range .Messages }}
{{- if eq .Role "tool" }}<|im_start|>user
<tool_response>
{{ .Content }}
</tool_response><|im_end|>
{{ else }}<|im_start|>{{ .Role }}
{{ .Content }}
{{- if .ToolCalls }}<tool_call>
{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
{{ end }}</tool_call>
{{- end }}<|im_end|>
{{ end }}
{{- end }}<|im_start|>assistant
"""


@contextlib.contextmanager
def ollama(**settings: str) -> Iterator[Server]:
    """Ollama with no models, in a store that is removed afterwards. `settings` are environment variables."""
    port = free_port()
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as home:
        env = {"HOME": home, "OLLAMA_MODELS": home, "OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1"}
        with start([install.ollama(), "serve"], port, "/api/version", env | settings) as server:
            yield server


def create(server: Server, name: str, source: Path, template: str, *flags: str, more: str = "") -> str:
    """Adds SmolLM2 to Ollama, and returns its Modelfile."""
    parameters = "".join(f"PARAMETER {parameter}\n" for parameter in PARAMETERS)
    return add_model(server, name, source, f'TEMPLATE """{template}"""\n{parameters}{more}', *flags)


def add_model(server: Server, name: str, source: Path, instructions: str, *flags: str) -> str:
    """Adds a model to Ollama, and returns its Modelfile. `instructions` are the lines after FROM."""
    with tempfile.TemporaryDirectory() as folder:
        modelfile, env = Path(folder, "Modelfile"), {"OLLAMA_HOST": server.url, "HOME": folder}
        modelfile.write_text(f"FROM {source}\n{instructions}")
        run(install.ollama(), "create", name, "-f", modelfile, *flags, env=env)
        return run(install.ollama(), "show", name, "--modelfile", env=env)


def gguf(size: str) -> Path:
    """SmolLM2-Instruct at q8_0, converted by Ollama on first use."""
    path, weights = CACHE / f"smollm2-{size.lower()}-q8_0.gguf", CACHE / "hf" / f"SmolLM2-{size}-Instruct"
    if not path.exists():
        files = ["*.json", "model.safetensors", "merges.txt"]
        snapshot_download(
            f"HuggingFaceTB/{weights.name}", local_dir=weights, allow_patterns=files, ignore_patterns="onnx/*"
        )
        with ollama() as server:
            blob = re.findall(r"^FROM (.+)$", create(server, "import", weights, PLAIN_TEMPLATE, "-q", "q8_0"), re.M)[0]
            # Ollama's import names the wrong pre-tokenizer, which splits JSON differently from training.
            fix, unfinished = "tokenizer.ggml.pre=str:smollm", path.with_suffix(".part")
            run(install.llama_cpp() / "llama-quantize", "--override-kv", fix, blob, unfinished, "COPY")
        unfinished.rename(path)
        shutil.rmtree(weights)
    return path


def llama_server(
    model: Path, *flags: str, name: str = "smollm2", port: int = 0
) -> contextlib.AbstractContextManager[Server]:
    port, options = port or free_port(), "--host 127.0.0.1 -c 4096 -np 1 -t 1 --temp 0 --offline --no-ui -cram 0"
    command: list[str | Path] = [install.llama_cpp() / "llama-server", "-m", model, "-a", name, "--port", str(port)]
    return start([*command, *options.split(), *flags], port, "/health", ONE_THREAD)


def llama_cpp_python(model: Path, *flags: str) -> contextlib.AbstractContextManager[Server]:
    port, options = free_port(), "--host 127.0.0.1 --n_threads 1 --n_threads_batch 1"
    command: list[str | Path] = [install.llama_cpp_python(), "-m", "llama_cpp.server", "--model", model]
    return start([*command, "--port", str(port), *options.split(), *flags], port, "/v1/models", ONE_THREAD)
