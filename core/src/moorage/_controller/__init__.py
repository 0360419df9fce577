"""The loop that turns plans into actions."""
