"""KubeRay's RayCluster manifests, read as cluster files."""
