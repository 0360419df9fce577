"""What `moorage.testing` is made of."""
