"""Hook specifications, their defaults, and the discovery of plugins."""
