# yaml-language-server: $schema=../ctxkeeper/config.schema.json
# A small model uses far less than its window well. `ctxkeeper calibrate` measures how much.
delta_star: 1k
models:
  "*": {context_window: 4k} # the size that the server was started with; Ollama's default can be 4k
policies:
  retrieval: {max_tokens: 400}
