"""Installing without Rust, and the workflow that would publish it."""

import os
import subprocess
import sys

import pytest
from rig import install, scripted, servers
from rig.install import CACHE, ROOT, run
from test_packages import called

# A wheel is packed and installed in the same way whatever its profile, and this one builds in seconds.
PROFILE = ["--profile", "dev"]


@pytest.fixture(scope="module")
def tools():
    venv = CACHE / "wheel-tools"
    run(sys.executable, "-m", "venv", venv)
    run(venv / "bin/pip", "install", "--quiet", "maturin==1.17.0", "uv==0.13.15")
    return venv / "bin"


@pytest.fixture(scope="module")
def wheel(tools, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(tools / "maturin", "build", *PROFILE, "--out", folder)
    return next(folder.glob("*.whl"))


def check(binary):
    model = scripted.model(lambda _: scripted.tagged("ping"))
    with scripted.serve(model) as backend, servers.proxy(backend.url, binary=binary) as proxy:
        assert called(proxy) == "ping"


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_the_wheel_installs_with_no_cargo(installer, wheel, tools, tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    scripts, env = tmp_path / "venv/bin", {"PATH": str(tmp_path / "nothing"), "HOME": str(tmp_path)}
    command = [scripts / "pip", "install", "--no-index"]
    if installer == "uv":
        command = [tools / "uv", "tool", "install", "--offline", "--python", scripts / "python"]
        scripts = tmp_path / ".local/bin"
    subprocess.run([*command, wheel], env=env, cwd=tmp_path, check=True, capture_output=True)
    check(scripts / "toolcall-proxy")


def test_pip_builds_it_from_a_git_url(tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    env = {"MATURIN_PEP517_ARGS": " ".join(PROFILE), "CARGO_TARGET_DIR": str(CACHE / "install")}
    run(tmp_path / "venv/bin/pip", "install", f"git+{ROOT.as_uri()}", env=env, cwd=tmp_path)
    check(tmp_path / "venv/bin/toolcall-proxy")


def test_the_release_workflow_passes_actionlint():
    programs = install.conda("actionlint", "actionlint=1.7.12", "shellcheck")
    run(programs / "actionlint", env={"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"})
