use_default_settings: true

search:
  # Without json here, every search gets 403.
  formats: [html, json]

server:
  # Only the proxy can reach this server. Change the key before you publish its port.
  secret_key: only-reachable-inside-compose
  # The limiter allows an API client four searches an hour.
  limiter: false
