"""The official SDK of each wire, behind one interface."""

import json

import anthropic
import ollama
import openai

SAY = "Say it."
CALL = '<tool_call>{"name": "get_weather", "arguments": {"city": "Lima"}}</tool_call>'
CALLED = [("get_weather", {"city": "Lima"})]
WEATHER = {"name": "get_weather", "parameters": {"type": "object", "properties": {"city": {"type": "string"}}}}


def drilled(text):
    """A history after which the small model says `text`: it has done so three times."""
    return [{"role": "user", "content": SAY}, {"role": "assistant", "content": text}] * 3 + [
        {"role": "user", "content": SAY}
    ]


class Client:
    """`ask` adds the reply to `history`, sets `text`, `input_tokens` and `reply`, and returns the calls."""

    def __init__(self, url, history, stream, model="smollm2"):
        self.url, self.history, self.stream, self.model = url, list(history), stream, model

    def openai(self):
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key="unused", max_retries=0)


class Chat(Client):
    def ask(self, tools=(), limit=60, **more):
        api = self.openai().chat.completions
        more |= {"model": self.model, "messages": self.history, "temperature": 0, "max_tokens": limit}
        more |= {"tools": [{"type": "function", "function": tool} for tool in tools]} if tools else {}
        if self.stream:
            with api.stream(**more, stream_options={"include_usage": True}) as stream:
                self.reply = stream.until_done().current_completion_snapshot
        else:
            self.reply = api.create(**more)
        message = self.reply.choices[0].message
        self.text, self.calls = message.content or "", message.tool_calls or []
        self.input_tokens = self.reply.usage and self.reply.usage.prompt_tokens
        past = [
            {"id": c.id, "type": c.type, "function": {"name": c.function.name, "arguments": c.function.arguments}}
            for c in self.calls
        ]
        self.history.append({"role": "assistant", "content": message.content, "tool_calls": past})
        return [(call.function.name, json.loads(call.function.arguments)) for call in self.calls]

    def give(self, result):
        self.history.append({"role": "tool", "tool_call_id": self.calls[0].id, "content": result})


class Ollama(Client):
    def ask(self, tools=(), limit=60):
        tools, options = (
            [{"type": "function", "function": tool} for tool in tools],
            {"num_predict": limit, "temperature": 0},
        )
        reply = ollama.Client(self.url).chat(self.model, self.history, tools=tools, stream=self.stream, options=options)
        lines = list(reply) if self.stream else [reply]
        self.text, self.input_tokens = "".join(line.message.content for line in lines), lines[-1].prompt_eval_count
        self.reply, calls = lines[-1], [call for line in lines for call in line.message.tool_calls or []]
        self.history.append({"role": "assistant", "content": self.text, "tool_calls": calls})
        return [(call.function.name, call.function.arguments) for call in calls]

    def give(self, result):
        self.history.append({"role": "tool", "content": result})


class Messages(Client):
    def ask(self, tools=(), limit=60, builtin=()):
        api = anthropic.Anthropic(base_url=self.url, api_key="unused", max_retries=0).messages
        tools = [{"input_schema" if key == "parameters" else key: tool[key] for key in tool} for tool in tools]
        more = {
            "model": self.model,
            "messages": self.history,
            "max_tokens": limit,
            "tools": [*tools, *builtin],
            "extra_body": {"temperature": 0},
        }
        if self.stream:
            with api.stream(**more) as stream:
                self.reply = stream.get_final_message()
        else:
            self.reply = api.create(**more)
        blocks, usage = self.reply.content, self.reply.usage
        self.text = "".join(block.text for block in blocks if block.type == "text")
        self.input_tokens = usage.input_tokens + (usage.cache_read_input_tokens or 0)
        self.history.append({"role": "assistant", "content": blocks})
        self.calls = [block for block in blocks if block.type == "tool_use"]
        return [(call.name, call.input) for call in self.calls]

    def give(self, result):
        self.history.append(
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": self.calls[0].id, "content": result}]}
        )


class Responses(Client):
    def ask(self, tools=(), limit=60, builtin=()):
        api, tools = self.openai().responses, [*({"type": "function", **tool} for tool in tools), *builtin]
        # llama.cpp wants the type of an assistant message spelt out.
        items = [{"type": "message", **item} for item in self.history]
        more = {"model": self.model, "input": items, "max_output_tokens": limit, "tools": tools, "temperature": 0}
        if self.stream:
            with api.stream(**more) as stream:
                self.reply = stream.get_final_response()
        else:
            self.reply = api.create(**more)
        self.text, self.input_tokens = self.reply.output_text, self.reply.usage and self.reply.usage.input_tokens
        self.history += [item.model_dump(exclude_none=True) for item in self.reply.output]
        self.calls = [item for item in self.reply.output if item.type in ("function_call", "custom_tool_call")]
        return [
            (call.name, call.input if call.type == "custom_tool_call" else json.loads(call.arguments))
            for call in self.calls
        ]

    def give(self, result):
        self.history.append(
            {"type": f"{self.calls[0].type}_output", "call_id": self.calls[0].call_id, "output": result}
        )


ALL = [Chat, Ollama, Messages, Responses]
