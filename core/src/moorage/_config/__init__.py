"""From a cluster file to a checked `ClusterConfig`."""
