"""A stateful Google Cloud project behind HTTP, for the real SDK to talk to."""
