"""Real sshd hosts in namespaces of their own. Start with `Lab`, or the fixtures in `fixtures`."""
