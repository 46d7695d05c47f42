"""The ways in which the program is shipped."""

import json
import shutil
import sys
import tarfile
import uuid

import openai
import pytest
from rig import install, scripted, servers
from rig.install import CACHE, ROOT, run

DEPLOY = ROOT / "deploy"


@pytest.fixture
def backend():
    with scripted.serve(scripted.model(lambda _: scripted.tagged("ping"))) as server:
        yield server


def called(server):
    client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused", max_retries=0)
    return client.chat.completions.create(model="m", messages=[]).choices[0].message.tool_calls[0].function.name


def test_the_image_is_small_not_root_and_converts_a_call(backend, tmp_path):
    """The build stage needs a pull, so its script runs here and the final stage copies from that."""
    run(DEPLOY / "build-static", tmp_path / "context/out")
    final = "FROM scratch" + (DEPLOY / "Dockerfile").read_text().split("FROM scratch")[1]
    (tmp_path / "context/Dockerfile").write_text(final.replace("--from=build ", ""))
    store = ["--root", tmp_path / "store", "--runroot", tmp_path / "run", "--storage-driver", "vfs"]
    buildah, name, archive = [install.debian("buildah", "buildah"), *store], uuid.uuid4().hex, tmp_path / "image.tar"
    run(*buildah, "bud", "--isolation", "chroot", "--format", "docker", "-t", name, tmp_path / "context")
    run(*buildah, "push", name, f"docker-archive:{archive}")
    print(f"\nimage: {archive.stat().st_size / 1e6:.1f} MB")
    config = json.loads(run(*buildah, "inspect", name))["Docker"]["config"]
    assert archive.stat().st_size < 20e6 and config["User"] == "65532:65532"

    container, port = run(*buildah, "from", "--pull-never", name).strip(), servers.free_port()
    env = [
        "--env",
        f"TOOLCALL_PROXY_LISTEN={port}",
        "--env",
        f"TOOLCALL_PROXY_UPSTREAM_URL=localhost:{backend.server_port}",
    ]
    inside = [*buildah, "run", "--isolation", "chroot", *env, container, "--"]
    with servers.start([*inside, *config["Entrypoint"]], port) as proxy:
        assert called(proxy) == "ping"
        assert run(*inside, *config["Healthcheck"]["Test"][1:]) == "ok\n"


@pytest.mark.parametrize("options", [[], ["compose.searxng.yaml"], ["compose.redis.yaml"]])
def test_compose_is_valid_publishes_on_loopback_and_has_settings_that_load(options):
    compose = next(install.conda("docker-compose", "docker-compose").parent.rglob("docker-compose"))
    flags = [word for file in ["compose.yaml", *options] for word in ("-f", DEPLOY / file)]
    services = json.loads(run(compose, *flags, "config", "--format", "json"))["services"]
    assert [port["host_ip"] for service in services.values() for port in service.get("ports", [])] == ["127.0.0.1"]
    run(install.binary(), "parse", "README.md", env=services["proxy"]["environment"])


def test_the_unit_verifies(tmp_path):
    unit = tmp_path / "toolcall-proxy.service"
    unit.write_text((DEPLOY / unit.name).read_text().replace("/usr/local/bin/toolcall-proxy", str(install.binary())))
    analyze = install.debian("systemd-analyze", "systemd")
    assert run("sh", "-c", '"$0" verify "$1" 2>&1', analyze, unit) == ""


@pytest.mark.parametrize("file", ["kubernetes.yaml", "kubernetes.redis.yaml"])
def test_the_manifest_fits_the_kubernetes_schema(file):
    venv = CACHE / "kubernetes-validate"
    run(sys.executable, "-m", "venv", venv)
    run(venv / "bin/pip", "install", "--quiet", "kubernetes-validate==1.37.0")
    report = run(venv / "bin/kubernetes-validate", "--strict", DEPLOY / file)
    assert report.count("passed for resource") == 3


@pytest.mark.parametrize("source", ["archive", "git"])
def test_an_installed_binary_runs_the_demo_and_serves(source, backend, tmp_path):
    origin = ["--git", ROOT.as_uri()]
    if source == "archive":
        run("cargo", "package", "--locked", "--allow-dirty", "--no-verify", "--target-dir", tmp_path)
        with tarfile.open(next(tmp_path.glob("package/*.crate"))) as archive:
            archive.extractall(tmp_path / "source", filter="data")
        origin = ["--path", next((tmp_path / "source").iterdir())]
    run(
        "cargo",
        "install",
        "--locked",
        "--debug",
        "--root",
        tmp_path,
        "--target-dir",
        CACHE / "install",
        *origin,
        cwd=tmp_path,
    )
    shutil.rmtree(tmp_path / "source", ignore_errors=True)
    binary = tmp_path / "bin/toolcall-proxy"
    assert '"name":"get_weather"' in run(binary, "demo", cwd=tmp_path)
    with servers.proxy(backend.url, binary=binary) as proxy:
        assert called(proxy) == "ping"
