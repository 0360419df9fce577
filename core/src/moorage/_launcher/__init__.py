"""What the commands do from the user's machine."""
