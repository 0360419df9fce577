"""What several providers need, and the core itself does not. `moorage.plugin` offers it."""
