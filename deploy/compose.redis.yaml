# Keeps stored responses through a restart: docker compose -f compose.yaml -f compose.redis.yaml up
services:
  proxy:
    environment:
      TOOLCALL_PROXY_STORE_URL: redis://redis:6379
    depends_on:
      redis:
        condition: service_healthy

  # It has no password and no published port. Its volume holds conversations, unencrypted.
  redis:
    image: docker.io/library/redis:7
    command: [redis-server, --appendonly, "yes", --maxmemory, 256mb, --maxmemory-policy, allkeys-lru]
    volumes:
      - responses:/data
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 10s
    restart: unless-stopped

volumes:
  responses:
