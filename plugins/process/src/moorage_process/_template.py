"""The file that `moorage init` writes."""

TEMPLATE = """\
# A Ray cluster on this machine. Its nodes are groups of processes.
cluster_name: my-cluster
provider: {type: process}

idle_timeout_minutes: 1  # A worker leaves after so long without work.

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # No task runs on the head.
  worker:
    resources: {CPU: 2}
    min_workers: 0
    max_workers: 2

# env: {STAGE: test, API_KEY: {from_env: API_KEY}}  # Variables and secrets for every host.
# file_mounts: {~/project: ./}  # Where it goes on each host, and what is copied there.
"""
