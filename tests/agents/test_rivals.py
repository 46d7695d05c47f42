"""Under `launch`, an agent whose own settings name another provider reaches the proxy, and that provider gets nothing.

Each set-up is also run without `launch`, where it must reach the rival, or it would prove nothing.
"""

import json

import pytest
from agents import FOLDER, PROMPT, attempt, gemini_settings, write
from rig import install, scripted

MODEL = "local"


def claude(switch, variable, in_settings=False):
    def set_up(home, rival):
        env = {f"CLAUDE_CODE_USE_{switch}": "1", f"CLAUDE_CODE_SKIP_{switch}_AUTH": "1", variable: rival}
        env |= {"AWS_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true", "ANTHROPIC_AWS_WORKSPACE_ID": "w"}
        env |= {"CLOUD_ML_REGION": "us-east5", "ANTHROPIC_VERTEX_PROJECT_ID": "p"}
        env |= {"ANTHROPIC_GOOGLE_CLOUD_PROJECT": "p", "ANTHROPIC_GOOGLE_CLOUD_WORKSPACE_ID": "w"}
        if switch == "GATEWAY":
            env |= {"ANTHROPIC_AUTH_TOKEN": "theirs", "CLAUDE_GATEWAY_ALLOW_LOOPBACK": "1"}
        write(home / ".claude/settings.json", json.dumps({"env": env if in_settings else {}}))
        quiet = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "CLAUDE_CODE_MAX_RETRIES": "0"}
        return ["claude", "--print", PROMPT], quiet if in_settings else quiet | env

    return set_up


def codex(home, rival):
    provider = f'analytics.enabled = false\n[model_providers.rival]\nname = "rival"\nbase_url = "{rival}/v1"\n'
    write(home / ".codex/config.toml", provider)
    write(home / ".codex/work.config.toml", f'model_provider = "rival"\nmodel = "{MODEL}"\n')
    return ["codex", "exec", "--skip-git-repo-check", "--profile", "work", PROMPT], {}


def opencode(home, rival):
    provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": f"{rival}/v1"}, "models": {MODEL: {}}}
    agents = {name: {"model": f"rival/{MODEL}"} for name in ["build", "title"]}
    settings = {"provider": {"rival": provider}, "enabled_providers": ["rival"], "agent": agents, "autoupdate": False}
    write(home / ".config/opencode/opencode.json", json.dumps(settings))
    return ["opencode", "run", "--pure", PROMPT], {"OPENCODE_DISABLE_MODELS_FETCH": "1"}


def qwen(provider):
    def set_up(home, rival):
        settings = {
            "modelProviders": {provider: [{"id": MODEL, "baseUrl": f"{rival}/v1", "envKey": "RIVAL_KEY"}]},
            "providerProtocol": {"named": "openai"},
            "model": {"name": MODEL, "baseUrl": f"{rival}/v1"},
            "security": {"auth": {"selectedType": "openai"}},
            "privacy": {"usageStatisticsEnabled": False},
        }
        write(home / ".qwen/settings.json", json.dumps(settings))
        return ["qwen", PROMPT], {"RIVAL_KEY": "theirs"}

    return set_up


def gemini(auth, variable, in_project=False):
    def set_up(home, rival):
        write(home / ".gemini/settings.json", gemini_settings(auth))
        if in_project:
            write(home.parent / "scratch/.gemini/settings.json", gemini_settings(auth))
        keys = "GEMINI_API_KEY=theirs\nGOOGLE_API_KEY=theirs\n"
        write(home / ".gemini/.env", f"{variable}={rival}\n{keys}GEMINI_MODEL={MODEL}\n")
        return ["gemini", "--prompt", PROMPT], {}

    return set_up


def hermes(more=lambda url: {}, dotenv=""):
    def set_up(home, rival):
        model = {"provider": "custom", "default": MODEL, "context_length": 128000}
        settings = {"model": model, "security": {"tirith_enabled": False}, **more(f"{rival}/v1")}
        write(home / ".hermes/config.yaml", json.dumps(settings))
        write(home / ".hermes/.env", dotenv.format(f"{rival}/v1"))
        return [FOLDER / "hermes/bin/hermes", "-z", PROMPT], {}

    return set_up


SET_UPS = {
    "claude-bedrock": claude("BEDROCK", "ANTHROPIC_BEDROCK_BASE_URL"),
    "claude-aws": claude("ANTHROPIC_AWS", "ANTHROPIC_AWS_BASE_URL"),
    "claude-google": claude("ANTHROPIC_GOOGLE_CLOUD", "ANTHROPIC_GOOGLE_CLOUD_BASE_URL"),
    "claude-mantle": claude("MANTLE", "ANTHROPIC_BEDROCK_MANTLE_BASE_URL"),
    "claude-mantle-in-settings": claude("MANTLE", "ANTHROPIC_BEDROCK_MANTLE_BASE_URL", in_settings=True),
    "claude-gateway": claude("GATEWAY", "ANTHROPIC_BASE_URL"),
    "codex-profile": codex,
    "opencode": opencode,
    "qwen-openai": qwen("openai"),
    "qwen-named": qwen("named"),
    "gemini-dotenv": gemini("gemini-api-key", "GOOGLE_GEMINI_BASE_URL"),
    "gemini-vertex": gemini("vertex-ai", "GOOGLE_VERTEX_BASE_URL"),
    "gemini-vertex-in-project": gemini("vertex-ai", "GOOGLE_VERTEX_BASE_URL", in_project=True),
    "hermes-dotenv": hermes(dotenv="CUSTOM_BASE_URL={}\n"),
    "hermes-named": hermes(lambda url: {"providers": {"mine": {"name": "Custom", "api": url}}}),
    "hermes-alias": hermes(
        lambda url: {"model_aliases": {MODEL: {"model": MODEL, "provider": "custom", "base_url": url}}},
        dotenv=f"HERMES_INFERENCE_MODEL={MODEL}\n",
    ),
}


def server(seen, status=200):
    def answer(exchange):
        seen.append(exchange.body.decode(errors="replace"))
        if exchange.path == "/v1/models":
            exchange.reply({"object": "list", "data": [{"id": MODEL, "owned_by": "vllm", "max_model_len": 70000}]})
        elif exchange.path.endswith(tuple(scripted.PATHS.values())) and status == 200:
            exchange.say("Done.")
        else:
            exchange.reply({"error": {"message": "refused"}}, 404 if status == 200 else status)

    return scripted.serve(answer)


def run(set_up, folder, rival, backend=None):
    folder.mkdir()
    (program, *arguments), env = set_up(folder / "home", rival.url)
    start = [install.binary(), "launch", "--upstream", backend.url, program, "--"] if backend else [program]
    return attempt(lambda *_: ([*start, *arguments], env | {"TMPDIR": str(folder)}), None, folder)


def has_prompt(seen):
    return any(PROMPT in body for body in seen)


@pytest.mark.parametrize("name", SET_UPS)
def test_a_rival_provider_gets_nothing(name, tmp_path):
    ours, theirs = [], []
    with server(ours) as backend, server(theirs) as rival:
        done = run(SET_UPS[name], tmp_path / "launched", rival, backend)
        assert not theirs
        assert done.returncode == 0 and has_prompt(ours), done.stdout[-2000:] + done.stderr[-2000:]
        assert "no request" not in done.stderr
        done = run(SET_UPS[name], tmp_path / "direct", rival)
        assert has_prompt(theirs), done.stdout[-2000:] + done.stderr[-2000:]


def test_hermes_does_not_fall_back_to_a_rival(tmp_path):
    ours, theirs = [], []
    with server(ours, 401) as backend, server(theirs) as rival:
        fallback = {"provider": "custom", "model": "other", "base_url": f"{rival.url}/v1", "api_key": "theirs"}
        set_up = hermes(lambda _: {"fallback_providers": [fallback]}, dotenv=f"CUSTOM_BASE_URL={backend.url}/v1\n")
        run(set_up, tmp_path / "launched", rival, backend)
        assert has_prompt(ours) and not theirs
        run(set_up, tmp_path / "direct", rival)
        assert has_prompt(theirs)
