"""Replicas behind a load balancer."""

import contextlib
import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

import openai
from rig import scripted, servers


def test_two_replicas_carry_an_agent_loop_through_a_restart():
    def script(request):
        results = re.findall(r"<tool_response>\\n(\d+)", json.dumps(request))
        time.sleep(0.05)
        return scripted.tagged("count", to=len(results) + 1) if len(results) < 60 else " ".join(results)

    def agent(url):
        question = {"role": "user", "content": "Count to 60."}
        client, messages = openai.OpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0), [question]
        while True:
            with client.chat.completions.stream(
                model="m", messages=messages, tools=[{"type": "function", "function": {"name": "count"}}]
            ) as stream:
                message = stream.get_final_completion().choices[0].message
            if not message.tool_calls:
                return message.content
            call = message.tool_calls[0]
            result = str(json.loads(call.function.arguments)["to"])
            messages += [message.model_dump(), {"role": "tool", "tool_call_id": call.id, "content": result}]

    with contextlib.ExitStack() as stack:
        backend = stack.enter_context(scripted.serve(scripted.model(script)))
        one, other = (stack.enter_context(servers.proxy(backend.url, tools_mode="prompt")) for _ in range(2))
        balancer = stack.enter_context(
            servers.nginx(one.port, other.port, location="proxy_next_upstream error non_idempotent;")
        )
        answer = stack.enter_context(ThreadPoolExecutor()).submit(agent, balancer.url)
        one.wait_for(" turn ")
        one.process.terminate()
        assert one.process.wait() == 0
        again = stack.enter_context(servers.proxy(backend.url, port=one.port, tools_mode="prompt"))
        assert answer.result() == " ".join(map(str, range(1, 61)))
        assert " turn " in again.log() and " turn " in other.log()
