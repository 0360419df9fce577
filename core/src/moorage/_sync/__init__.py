"""Copying files to and from hosts, with nothing there but a shell and its usual tools."""
