"""Each agent: how it is installed, and how it is pointed at a URL. Run, this installs them all."""

import json
import os
import sys
from pathlib import Path

from rig import install

HERMES = "hermes-agent==0.19.0"
NPM = ["@openai/codex@0.177.3", "opencode-ai@1.19.5", "@qwen-code/qwen-code@0.24.4"]
FOLDER = install.CACHE / "agents"
PROMPT = "Make the file."


def path():
    return os.pathsep.join(
        map(str, [FOLDER / "node_modules/.bin", install.conda("nodejs-22", "nodejs=22"), os.defpath])
    )


def install_all():
    stamp, wanted = FOLDER / "installed", " ".join([HERMES, *NPM])
    if not stamp.exists() or stamp.read_text() != wanted:
        install.run(sys.executable, "-m", "venv", FOLDER / "hermes")
        install.run(FOLDER / "hermes/bin/pip", "install", "--quiet", HERMES)
        install.run("npm", "install", "--prefix", FOLDER, "--no-fund", "--no-audit", *NPM, env={"PATH": path()})
        stamp.write_text(wanted)


def write(file: Path, text: str):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


def hermes(home, url):
    model = {"provider": "custom", "base_url": f"{url}/v1", "default": "local", "context_length": 128000}
    write(home / ".hermes/config.yaml", json.dumps({"model": model, "security": {"tirith_enabled": False}}))
    return [FOLDER / "hermes/bin/hermes", "-z", PROMPT], {}


def codex(home, url):
    settings = f"""
        model = "local"
        model_provider = "proxy"
        check_for_update_on_startup = false
        analytics.enabled = false
        [model_providers.proxy]
        name = "proxy"
        base_url = "{url}/v1"
    """
    write(home / ".codex/config.toml", settings)
    return ["codex", "exec", "--skip-git-repo-check", "--sandbox", "danger-full-access", PROMPT], {}


def opencode(package):
    def set_up(home, url):
        provider = {"npm": package, "options": {"baseURL": f"{url}/v1", "apiKey": "unused"}, "models": {"local": {}}}
        settings = {"provider": {"proxy": provider}, "model": "proxy/local", "autoupdate": False, "share": "disabled"}
        write(home / ".config/opencode/opencode.json", json.dumps(settings))
        return ["opencode", "run", "--pure", PROMPT], {"OPENCODE_DISABLE_MODELS_FETCH": "1"}

    return set_up


def qwen(home, url):
    settings = {"privacy": {"usageStatisticsEnabled": False}, "general": {"enableAutoUpdate": False}}
    write(home / ".qwen/settings.json", json.dumps(settings))
    env = {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": "unused", "OPENAI_MODEL": "local"}
    return ["qwen", "--auth-type", "openai", "--yolo", PROMPT], env


# The set-up, the wire, and the agent's shell tool with the key of its command.
AGENTS = {
    "hermes": (hermes, "chat", "terminal", "command"),
    "codex": (codex, "responses", "exec_command", "cmd"),
    "opencode-chat": (opencode("@ai-sdk/openai-compatible"), "chat", "bash", "command"),
    "opencode-messages": (opencode("@ai-sdk/anthropic"), "messages", "bash", "command"),
    "opencode-responses": (opencode("@ai-sdk/openai"), "responses", "bash", "command"),
    "qwen": (qwen, "chat", "run_shell_command", "command"),
}

if __name__ == "__main__":
    install_all()
    print(install.binary())
