"""Each agent: how it is installed, and how it is pointed at a URL. Run, this installs them all."""

import json
import os
import subprocess
import sys
from pathlib import Path

from rig import install

HERMES = "hermes-agent==0.19.0"
NPM = [
    "@anthropic-ai/claude-code@2.1.358",
    "@openai/codex@0.177.3",
    "opencode-ai@1.19.5",
    "@qwen-code/qwen-code@0.24.4",
    "@google/gemini-cli@0.72.0",
]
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


def claude(home, url):
    env = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_AUTH_TOKEN": "unused", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    env |= {"CLAUDE_CODE_MAX_CONTEXT_TOKENS": "65536", "CLAUDE_CODE_MAX_OUTPUT_TOKENS": "8192"}
    home.mkdir()
    return ["claude", "--print", PROMPT, "--allowedTools", "Bash"], env


def codex(home, url, model="local", more=""):
    settings = f"""
        model = "{model}"
        model_provider = "proxy"
        check_for_update_on_startup = false
        analytics.enabled = false
        [model_providers.proxy]
        name = "proxy"
        base_url = "{url}/v1"
        {more}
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


def gemini_settings(auth):
    quiet = {"privacy": {"usageStatisticsEnabled": False}, "general": {"enableAutoUpdate": False}}
    return json.dumps({**quiet, "security": {"auth": {"selectedType": auth}, "folderTrust": {"enabled": False}}})


def gemini(home, url):
    write(home / ".gemini/settings.json", gemini_settings("gemini-api-key"))
    env = {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "unused"}
    return ["gemini", "--model", "local", "--yolo", "--prompt", PROMPT], env


def attempt(set_up, url, folder):
    """Runs an agent to its end in `folder`/scratch, with a home of its own."""
    home, scratch = folder / "home", folder / "scratch"
    scratch.mkdir(exist_ok=True)
    command, env = set_up(home, url)
    env |= {"HOME": str(home), "PATH": path(), "PWD": str(scratch), "DO_NOT_TRACK": "1"}
    return subprocess.run(
        command, cwd=scratch, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=300
    )


def run(set_up, url, folder):
    """What an agent printed. It must succeed."""
    done = attempt(set_up, url, folder)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout


# The result is not in the command, so finding it shows that the command ran.
COMMAND, RESULT = "touch made.txt && echo result-$((6 * 7))", "result-42"

# The set-up, the wire, and the agent's shell tool with the key of its command.
AGENTS = {
    "hermes": (hermes, "chat", "terminal", "command"),
    "claude": (claude, "messages", "Bash", "command"),
    "codex": (codex, "responses", "exec_command", "cmd"),
    "opencode-chat": (opencode("@ai-sdk/openai-compatible"), "chat", "bash", "command"),
    "opencode-messages": (opencode("@ai-sdk/anthropic"), "messages", "bash", "command"),
    "opencode-responses": (opencode("@ai-sdk/openai"), "responses", "bash", "command"),
    "qwen": (qwen, "chat", "run_shell_command", "command"),
}

if __name__ == "__main__":
    install_all()
    print(install.binary())
