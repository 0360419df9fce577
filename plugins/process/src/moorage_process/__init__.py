"""The `process` provider: nodes are process groups on this machine."""
