"""Installs programs into a cache outside the checkout. What cannot be installed is an error."""

import json
import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("TEST_CACHE", Path.home() / ".cache" / "toolcall-proxy"))


def run(*command: str | Path, env: dict[str, str] | None = None, cwd: Path = ROOT) -> str:
    done = subprocess.run(command, cwd=cwd, env={**os.environ, **(env or {})}, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stdout[-2000:]}{done.stderr[-4000:]}")
    return done.stdout


@cache
def binary(*cargo_flags: str) -> Path:
    """Builds the proxy, unless PROXY_BINARY names a build to use."""
    if given := os.environ.get("PROXY_BINARY"):
        return Path(given)
    lines = run("cargo", "build", "--locked", "--message-format=json", *cargo_flags).splitlines()
    return next(Path(path) for line in lines if (path := json.loads(line).get("executable")))


def conda(name: str, *packages: str) -> Path:
    """The bin folder of an environment. Each program has its own: Ollama crashes in llama.cpp's."""
    prefix = CACHE / name
    if not (prefix / ".complete").exists():
        installer = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)
        if not installer:
            raise RuntimeError(f"installing {name} needs micromamba, mamba or conda on PATH")
        shutil.rmtree(prefix, ignore_errors=True)
        run(installer, "create", "-q", "-y", "-p", prefix, "--override-channels", "-c", "conda-forge", *packages)
        (prefix / ".complete").touch()
    return prefix / "bin"


def debian(program: str, package: str) -> Path:
    """A program that is on PATH, or else is installed from Debian's packages."""
    path = f"{os.environ['PATH']}{os.pathsep}/usr/sbin"
    if not shutil.which(program, path=path):
        if os.geteuid() or not shutil.which("apt-get"):
            raise RuntimeError(f"{program} is missing; install it (Debian: apt-get install {package})")
        run("apt-get", "update")
        run("apt-get", "install", "-y", "--no-install-recommends", package, env={"DEBIAN_FRONTEND": "noninteractive"})
    return Path(shutil.which(program, path=path) or program)


def npm(name: str, *packages: str) -> Path:
    """A folder whose node_modules has these packages."""
    folder, wanted = CACHE / name, " ".join(packages)
    stamp = folder / "installed"
    if not stamp.exists() or stamp.read_text() != wanted:
        path = f"{node().parent}{os.pathsep}{os.defpath}"
        run("npm", "install", "--prefix", folder, "--no-fund", "--no-audit", *packages, env={"PATH": path})
        stamp.write_text(wanted)
    return folder


def node() -> Path:
    return conda("nodejs-22", "nodejs=22") / "node"


def ollama() -> Path:
    return Path(shutil.which("ollama") or conda("ollama-0.24.0", "ollama=0.24.0=cpu*") / "ollama")


def llama_cpp() -> Path:
    return conda("llama.cpp-9222", "llama.cpp=9222=cpu*")


def llama_cpp_python() -> Path:
    server = ["uvicorn", "fastapi", "pydantic-settings", "sse-starlette", "starlette-context", "pyyaml"]
    return conda("llama-cpp-python-0.3.16", "llama-cpp-python=0.3.16", "llama.cpp=*=cpu*", *server) / "python"
