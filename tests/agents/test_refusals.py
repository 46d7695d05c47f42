"""Claude Code and Codex finish their task on a chat backend with a strict template and a window that fills."""

import contextlib
import json

import pytest
from agents import AGENTS, COMMAND, PROMPT, RESULT, attempt, claude, codex, run
from rig import scripted, servers

ANSWER, SUMMARY = "It is all done.", "The numbers were listed twice."
# Commands with long results, each with words that are only in its result.
FIRST, FIRST_RESULT = "seq -s, 1001 2000", "1500,1501"
SECOND, SECOND_RESULT = "seq -s, 3001 3100", "3050,3051"
LATE_SYSTEM = {"code": 500, "message": "System message must be at the beginning.", "type": "server_error"}
OVERFLOW = {
    "code": 400,
    "message": "request (66000 tokens) exceeds the available context size (65536 tokens), try increasing it",
    "type": "exceed_context_size_error",
    "n_prompt_tokens": 66000,
    "n_ctx": 65536,
}


class Backend:
    """Answers each request that its template takes with the next step: a command to call, an error or a text."""

    def __init__(self, agent, *steps):
        _, _, self.tool, self.key = AGENTS[agent]
        self.steps, self.refused, self.taken = steps, [], []

    def answer(self, exchange):
        if scripted.wire_of(exchange.path) != "chat":
            return exchange.reply({}, 404)
        messages = json.loads(exchange.body)["messages"]
        roles = [message["role"] for message in messages]
        if "developer" in roles or "system" in roles[1:]:
            self.refused.append(messages)
            return exchange.reply({"error": LATE_SYSTEM}, 500)
        self.taken.append(messages)
        if len(self.taken) > len(self.steps):
            return exchange.reply({"error": {"message": "The script has ended."}}, 403)
        step = self.steps[len(self.taken) - 1]
        if step == OVERFLOW:
            exchange.reply({"error": OVERFLOW}, 400)
        elif step in [FIRST, SECOND, COMMAND]:
            exchange.stream_chat_call(f"call_{len(self.taken)}", self.tool, {self.key: step})
        else:
            exchange.say(step)

    @contextlib.contextmanager
    def proxied(self):
        with scripted.serve(self.answer) as backend, servers.proxy(backend.url, "--model", "loaded") as proxy:
            yield proxy


def text(messages):
    return "\n".join(message["content"] for message in messages)


def check_finished(backend, folder):
    assert len(backend.taken) == len(backend.steps)
    assert any(RESULT in message["content"] for message in backend.taken[-1] if message["role"] == "tool")
    assert (folder / "scratch/made.txt").exists()


def check_compacted(backend):
    *_, longest, compaction, compacted, _ = map(text, backend.taken)
    assert FIRST_RESULT in longest and SECOND_RESULT in longest + compaction
    assert FIRST_RESULT in compaction and "summary" in backend.taken[-3][-1]["content"]
    assert SUMMARY in compacted and FIRST_RESULT not in compacted
    assert len(compacted) < len(longest)


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_late_system_messages_reach_a_model_whose_template_refuses_them(name, tmp_path):
    backend = Backend(name, COMMAND, ANSWER)
    with backend.proxied() as proxy:
        assert ANSWER in run(AGENTS[name][0], proxy.url, tmp_path), proxy.log()
        assert "plain_messages" in proxy.wait_for('outcome="text"')
    check_finished(backend, tmp_path)
    # Only the first request is refused, and none of its words are lost.
    (refused,) = backend.refused
    assert PROMPT in text(refused)
    for message in refused:
        assert message["content"].strip() in text(backend.taken[0])


def test_claude_code_compacts_after_an_overflow_and_goes_on(tmp_path):
    backend = Backend("claude", FIRST, SECOND, OVERFLOW, f"<summary>{SUMMARY}</summary>", COMMAND, ANSWER)
    with backend.proxied() as proxy:
        assert ANSWER in run(claude, proxy.url, tmp_path), proxy.log()
    check_finished(backend, tmp_path)
    check_compacted(backend)
    _, _, overflowed, _, _, _ = map(text, backend.taken)
    assert SECOND_RESULT in overflowed


def test_codex_stops_at_an_overflow_and_says_why(tmp_path):
    backend = Backend("codex", FIRST, SECOND, OVERFLOW)
    with backend.proxied() as proxy:
        stopped = attempt(codex, proxy.url, tmp_path)
        assert "ran out of room in the model's context window" in stopped.stderr, proxy.log()
    assert (stopped.returncode, len(backend.taken)) == (1, 3)


def test_codex_compacts_by_estimated_counts_if_it_knows_the_window(tmp_path):
    def with_window(home, url):
        command, env = codex(home, url)
        # Nine tenths of this lie between the prompts before and after the first result.
        return [*command[:-1], "-c", "model_context_window=15500", command[-1]], env

    backend = Backend("codex", FIRST, SECOND, SUMMARY, COMMAND, ANSWER)
    with backend.proxied() as proxy:
        assert ANSWER in run(with_window, proxy.url, tmp_path), proxy.log()
        assert "estimated_tokens=true" in proxy.log()
    check_finished(backend, tmp_path)
    check_compacted(backend)
