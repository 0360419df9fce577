"""Where events go: logs, observers and whoever is watching."""
