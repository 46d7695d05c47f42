import pytest
from clients import CALL, SAY
from rig import backends, granite, servers


@pytest.fixture(scope="session")
def weights():
    return backends.gguf("135M")


@pytest.fixture(scope="session")
def ollama(weights):
    with backends.ollama() as server:
        backends.create(server, "smollm2", weights, backends.PLAIN_TEMPLATE)
        backends.create(server, "with-tools", weights, backends.TOOLS_TEMPLATE)
        # For programs that send only a question, the repetitions are part of the model.
        lessons = f'MESSAGE user {SAY}\nMESSAGE assistant """{CALL.replace("tool_call", "tool_use")}"""\n' * 3
        backends.create(
            server, "drilled", weights, backends.TOOLS_TEMPLATE, more=lessons + "PARAMETER num_predict 48\n"
        )
        yield server


@pytest.fixture(scope="session")
def llama_server(weights):
    with backends.llama_server(weights) as server:
        yield server


@pytest.fixture(scope="session")
def llama_server_without_jinja(weights):
    with backends.llama_server(weights, "--no-jinja") as server:
        yield server


@pytest.fixture(scope="session")
def llama_cpp_python(weights):
    with backends.llama_cpp_python(weights, "--chat_format", "chatml") as server:
        yield server


@pytest.fixture(scope="session")
def granite_on_ollama():
    with backends.ollama() as server:
        granite.add_to_ollama(server, "tools")
        granite.add_to_ollama(server, "plain")
        yield server


@pytest.fixture(scope="session")
def granite_on_llama_server():
    with granite.llama_server() as server:
        yield server


@pytest.fixture(scope="session")
def granite_on_llama_cpp_python():
    with granite.llama_cpp_python() as server:
        yield server


@pytest.fixture
def backend(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def proxy(backend):
    with servers.proxy(backend.url) as server:
        yield server
