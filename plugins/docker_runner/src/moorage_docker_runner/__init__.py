"""The `docker:` block of a cluster file, and `provider: {type: docker}`."""
