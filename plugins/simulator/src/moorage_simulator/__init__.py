"""`moorage simulate`: a cluster file against a pretend cloud, on a virtual clock."""
