# Ollama with a Hermes model, behind the proxy at http://127.0.0.1:11435.
name: toolcall-proxy

services:
  proxy:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    environment:
      TOOLCALL_PROXY_UPSTREAM_URL: http://ollama:11434
      # In a container the proxy listens on every interface, so this switches its full Host check on.
      TOOLCALL_PROXY_ACCESS_ALLOWED_HOSTS: proxy
    ports:
      - 127.0.0.1:11435:11435
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 30s
    restart: unless-stopped
    depends_on:
      ollama:
        condition: service_healthy

  ollama:
    image: docker.io/ollama/ollama:0.24.0
    environment:
      # At the default of 4096, Ollama silently drops an agent's question.
      OLLAMA_CONTEXT_LENGTH: ${OLLAMA_CONTEXT_LENGTH:-32768}
    volumes:
      - models:/root/.ollama
    healthcheck:
      test: [CMD, ollama, list]
      interval: 10s
    restart: unless-stopped

  pull:
    image: docker.io/ollama/ollama:0.24.0
    command: [pull, "${MODEL:-hermes3:8b}"]
    environment:
      OLLAMA_HOST: ollama:11434
    depends_on:
      ollama:
        condition: service_healthy

volumes:
  models:
