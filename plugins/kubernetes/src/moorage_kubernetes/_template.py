"""The file that `moorage init` writes."""

TEMPLATE = """\
# A Ray cluster of pods, with your kubeconfig.
cluster_name: my-cluster
provider:
  type: kubernetes
  # context: my-context  # By default, the current context and its namespace.
  # namespace: my-namespace

idle_timeout_minutes: 5  # A worker is deleted after so long without work.

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # No task runs on the head.
    node_config:  # A pod's manifest. Ray runs in its first container.
      spec:
        containers:
          - image: &image rayproject/ray:latest-py311-cpu
            resources: {limits: {cpu: 1, memory: 4Gi}}
  cpu:
    min_workers: 0
    max_workers: 4
    node_config:
      spec:
        containers:
          - image: *image
            resources: {limits: {cpu: 2, memory: 4Gi}}  # Ray is told of these and no more.

# env: {STAGE: test, API_KEY: {from_env: API_KEY}}  # Variables and secrets for every host.
# file_mounts: {~/project: ./}  # Where it goes on each host, and what is copied there.
"""
