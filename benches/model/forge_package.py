"""forge, a rival proxy, and its multi-step scenarios.

Both are the work of Antoine Zambelli, under the MIT licence: https://github.com/antoinezambelli/forge.
They are installed on first use, with the Python 3.12 that they need. Only the source package has the scenarios.
"""

import contextlib
import hashlib
import json
import tarfile
from functools import cache
from pathlib import Path
from typing import Any

from rig import install, servers
from rig.install import CACHE, run

VERSION = "0.10.0"
SHA256 = "ffbd176fb05db7d30775fdd1b04c910796acc27a8e2483f3526fcce661910634"
SOURCE = CACHE / f"forge_guardrails-{VERSION}"
AGENT = Path(__file__).with_name("scenario_agent.py")


@cache
def python() -> Path:
    """A Python that has forge."""
    program, package = install.conda("python-3.12", "python=3.12", "pip") / "python", f"forge-guardrails=={VERSION}"
    if not SOURCE.exists():
        run(program, "-m", "pip", "install", package)
        run(program, "-m", "pip", "download", "--no-deps", "--no-binary", "forge-guardrails", "-d", CACHE, package)
        path = CACHE / f"{SOURCE.name}.tar.gz"
        if hashlib.sha256(path.read_bytes()).hexdigest() != SHA256:
            raise RuntimeError(f"{path} has the wrong checksum; delete it and run again")
        with tarfile.open(path) as archive:
            archive.extractall(CACHE, filter="data")
    return program


def agent(*arguments: str) -> Any:
    """What the agent prints, given these arguments."""
    return json.loads(run(python(), AGENT, *arguments, env={"PYTHONPATH": str(SOURCE)}))


def proxy(upstream: str, takes_tools: bool) -> contextlib.AbstractContextManager[servers.Server]:
    """forge's proxy. It does not find out that a template lacks tools, so it is told."""
    port = servers.free_port()
    options = ["--backend-url", upstream, "--port", str(port), "--backend-timeout", "3600"]
    if not takes_tools:
        options += ["--backend", "llamaserver", "--backend-capability", "prompt"]
    return servers.start([python(), "-m", "forge.proxy", *options], port, "/forge/health")
