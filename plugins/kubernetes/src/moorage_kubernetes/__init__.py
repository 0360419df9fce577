"""Runs Moorage clusters as pods in one Kubernetes namespace."""
