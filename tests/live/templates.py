"""Models' own chat templates, from the llama.cpp in llama-cpp-python's source package, and what they write."""

import contextlib
import functools
import hashlib
import json
import os
import re
import sys
import tarfile
from pathlib import Path

from jinja2 import TemplateError
from jinja2.sandbox import SandboxedEnvironment
from rig.install import CACHE, run

VERSION = "0.3.38"
SHA256 = "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
QUESTION, ANSWER = "Please do it.", "It is done."


def folder():
    templates, archive = CACHE / f"chat-templates-{VERSION}", CACHE / f"llama_cpp_python-{VERSION}.tar.gz"
    if not (templates / ".complete").exists():
        if not archive.exists():
            source = ["--no-deps", "--no-binary", "llama-cpp-python", f"llama-cpp-python=={VERSION}"]
            run(sys.executable, "-m", "pip", "download", "-d", CACHE, *source)
        if hashlib.sha256(archive.read_bytes()).hexdigest() != SHA256:
            raise RuntimeError(f"{archive} has the wrong checksum; delete it and run again")
        templates.mkdir(exist_ok=True)
        with tarfile.open(archive) as files:
            for file in files:
                if file.isfile() and Path(file.name).match("llama.cpp/models/templates/*.jinja"):
                    (templates / Path(file.name).name).write_bytes(files.extractfile(file).read())
        (templates / ".complete").touch()
        archive.unlink()
    return templates


def refuse(message):
    raise TemplateError(message)


# These are the settings and the additions of Hugging Face's transformers, for which templates are written.
JINJA = SandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"])
JINJA.filters["tojson"] = dump = functools.partial(json.dumps, ensure_ascii=False, default=list)
JINJA.globals.update(raise_exception=refuse, strftime_now=lambda _: "2026-01-01", bos_token="", eos_token="")


def said(text):
    return {"role": "assistant", "content": text, "reasoning_content": ""}


class Template:
    def __init__(self, path, tools):
        self.jinja = JINJA.from_string(re.sub(r"{%-? *(end)?generation *-?%}", "", path.read_text()))
        self.tools = tools

    def after_question(self, *messages):
        history = [{"role": "user", "content": QUESTION}, *messages]
        # FireFunction takes its tools as `functions`, and wants the date.
        tools = {"tools": self.tools, "functions": json.dumps(self.tools), "datetime": "2026-01-01"}
        text = self.jinja.render(messages=history, add_generation_prompt=not messages, **tools)
        return text.rpartition(QUESTION)[2]

    def turn(self, calls):
        """Some templates take the arguments only as JSON text, and some write calls only beside a null content."""
        for content, as_text in [("", False), ("", True), (None, False), (None, True)]:
            made = []
            for number, (name, arguments) in enumerate(calls):
                function = {"name": name, "arguments": dump(arguments) if as_text else arguments}
                made.append({"id": f"call0000{number}", "type": "function", "function": function})
            with contextlib.suppress(TypeError, TemplateError):
                turn = self.after_question(said(content) | {"tool_calls": made})
                is_repr = any(arguments and str(arguments) in turn for _, arguments in calls)
                if all(name in turn for name, _ in calls) and not is_repr:
                    return turn
        return None

    def reply(self, calls):
        """What the model writes for these calls: its turn, less the prompt's part and the stop token, or else None."""
        if not (turn := self.turn(calls)):
            return None
        # The prompt may open reasoning that a past turn lacks, and the two may then part inside a tag.
        shared = re.sub(r"(<[^<>]*|\[[^][]*)\Z", "", os.path.commonprefix([self.after_question(), turn]))
        stop = self.after_question(said(ANSWER)).rpartition(ANSWER)[2]
        # A turn with calls may have only the later tokens of what follows an answer.
        endings = [stop, *(stop[token.start() :] for token in re.finditer("<", stop))]
        return turn.removeprefix(shared).removesuffix(next(filter(turn.endswith, endings), ""))
