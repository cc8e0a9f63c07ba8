"""The steps that `engine` takes one request through: intake, the rewriter, the report and the wire."""
