"""One proxy in front of Ollama and llama-server at once."""

import ollama as ollama_sdk
import openai
import pytest
from clients import CALL, CALLED, Chat, drilled
from rig import backends, servers


def test_each_model_is_listed_and_called_and_one_outlives_the_other_s_backend(ollama, weights, tmp_path):
    config = tmp_path / "config.toml"
    with backends.llama_server(weights, name="on-the-box") as box:
        config.write_text(f'[[models]]\nmatch = "on-the-*"\nurl = "{box.url}"\n')
        with servers.proxy(ollama.url, "--config", config) as proxy:
            client = openai.OpenAI(base_url=f"{proxy.url}/v1", api_key="unused", max_retries=0)

            def listed():
                names = {model.id for model in client.models.list()}
                assert names == {model.model for model in ollama_sdk.Client(proxy.url).list().models}
                return names

            def ask(model):
                return Chat(proxy.url, drilled(CALL), True, model).ask()

            assert {"smollm2:latest", "on-the-box"} <= (both := listed())
            assert ask("smollm2") == ask("on-the-box") == CALLED
            proxy.wait_for(f'backend="{box.url}"')
            proxy.wait_for(f'backend="{ollama.url}"')

            box.process.kill()
            box.process.wait()
            with pytest.raises(openai.InternalServerError, match=str(box.port)):
                ask("on-the-box")
            assert listed() == both - {"on-the-box"}
            assert ask("smollm2") == CALLED
