"""The file that `moorage init` writes."""

TEMPLATE = """\
# A Ray cluster on Azure. Sign in with `az login`.
# The head is billed from `moorage up` until `moorage down`.
cluster_name: my-cluster
provider:
  type: azure
  location: westus2
  resource_group: my-cluster  # It is created if it does not exist.
  cache_stopped_nodes: false  # Delete idle nodes, so that no disk goes on costing money.

idle_timeout_minutes: 5  # A worker leaves after so long without work.

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # No task runs on the head.
    node_config:
      azure_arm_parameters: {vmSize: Standard_D2s_v5}
  cpu:
    min_workers: 0
    max_workers: 4
    node_config:
      azure_arm_parameters: {vmSize: Standard_D8s_v5, priority: Spot}

# Without setup_commands, each node installs the newest Ray.
# env: {STAGE: test, API_KEY: {from_env: API_KEY}}  # Variables and secrets for every host.
# file_mounts: {~/project: ./}  # Where it goes on each host, and what is copied there.
"""
