# yaml-language-server: $schema=../ctxkeeper/config.schema.json
# Many customers, and rules that must hold in a long chat.
delta_star: 4k
max_prompt_tokens: 32k
# With several workers, give them one database:
# store: ${DATABASE_URL}
facts:
  currency: Quote all prices in euros.
  returns: Unused goods can be returned within 30 days.
  refunds: Only a member of staff can approve a refund.
policies:
  retrieval: {max_tokens: 1k}
