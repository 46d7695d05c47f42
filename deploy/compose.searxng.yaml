# Adds free web search: docker compose -f compose.yaml -f compose.searxng.yaml up
services:
  proxy:
    environment:
      TOOLCALL_PROXY_WEB_SEARCH: searxng
      TOOLCALL_PROXY_WEB_SEARXNG_URL: http://searxng:8080
      TOOLCALL_PROXY_WEB_OFFER: always
    depends_on:
      searxng:
        condition: service_started

  searxng:
    image: docker.io/searxng/searxng:latest
    volumes:
      - ./searxng/settings.yml:/etc/searxng/settings.yml:ro
    restart: unless-stopped
