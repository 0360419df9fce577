"""Commands, terminals and ports, through the API server."""
