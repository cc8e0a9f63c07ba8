# yaml-language-server: $schema=../ctxkeeper/config.schema.json
# One task and hundreds of tool calls. Old output is cleared before old turns are archived.
delta_star: 16k
max_prompt_tokens: 96k
facts:
  evidence: Name the file behind each claim about the code.
policies:
  state_block: {max_tokens: 2k}
  compaction: {summarize: true} # one extra model call at each cut
