"""Compute Engine VMs and Cloud TPU slices as the nodes of a Moorage cluster."""
