"""Azure virtual machines as the nodes of a Moorage cluster."""
