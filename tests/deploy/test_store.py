"""Stored responses on real Redis."""

import contextlib
import functools
import json
import re

import openai
import pytest
from rig import scripted, servers

PASSWORD, KEY = "redis-password-0123", "sk-client-0123456789"


@pytest.fixture
def redis(tmp_path):
    """Each call starts Redis, on the same port and the same files."""
    return functools.partial(servers.redis, tmp_path, servers.free_port(), PASSWORD)


@pytest.fixture
def replica(redis):
    """Each call starts a proxy. The model answers with every word that it was told."""
    script = scripted.model(lambda request: " ".join(re.findall(r"Say (\w+)", json.dumps(request))))

    def start(password=PASSWORD):
        url = f"redis://:{password}@127.0.0.1:{redis.args[1]}"
        return servers.proxy(backend.url, store_url=url, log_level="debug", log_content="true")

    with scripted.serve(script) as backend:
        yield start


def responses(proxy, key=KEY):
    return openai.OpenAI(base_url=f"{proxy.url}/v1", api_key=key, max_retries=0).responses


def say(proxy, word, after=None, key=KEY):
    link = {"previous_response_id": after.id} if after else {}
    with responses(proxy, key).stream(model="m", input=f"Say {word}", **link) as stream:
        return stream.get_final_response()


def test_a_conversation_moves_between_replicas_and_survives_a_restart_of_both(redis, replica):
    with redis():
        with replica() as one, replica() as other:
            first = say(one, "one")
            third = say(one, "three", say(other, "two", first))
        with replica() as one, replica() as other:
            assert say(other, "four", third).output_text == "one two three four"
            assert responses(one).retrieve(third.id).output_text == "one two three"
            with pytest.raises(openai.BadRequestError, match="nothing is stored"):
                say(one, "four", third, key="sk-another")
            responses(one).delete(first.id)
            with pytest.raises(openai.BadRequestError, match="nothing is stored"):
                say(other, "four", third)


def test_only_what_needs_redis_fails_while_it_is_down(redis, replica):
    with replica() as proxy:
        assert say(proxy, "early").output_text == "early"
        proxy.wait_for("the response could not be stored")
        with redis():
            first = say(proxy, "one")
        assert say(proxy, "alone").output_text == "alone"
        with pytest.raises(openai.InternalServerError, match="503.*store.url"):
            say(proxy, "two", first)
        with redis():
            assert say(proxy, "two", first).output_text == "one two"


def test_no_password_or_key_is_in_the_log_the_store_or_an_error(redis, replica, tmp_path):
    with contextlib.ExitStack() as stack:
        right, wrong = stack.enter_context(replica()), stack.enter_context(replica(f"{PASSWORD}-wrong"))
        with redis():
            first = say(right, "one")
            say(wrong, "one")
            with pytest.raises(openai.InternalServerError) as refused:
                say(wrong, "two", first)
        say(right, "alone")
        logs = [proxy.wait_for("could not be stored") for proxy in (right, wrong)]
    stored = "".join(file.read_text() for file in tmp_path.rglob("*.aof"))
    assert "Say one" in stored
    for text in [*logs, stored, refused.value.response.text]:
        assert PASSWORD not in text and KEY not in text
