"""The file that `moorage init` writes."""

TEMPLATE = """\
# A Ray cluster in containers, on the engine that your `docker` command uses.
cluster_name: my-cluster
provider: {type: docker}
docker:
  image: rayproject/ray:latest-py311-cpu  # Any image with Ray and bash.

idle_timeout_minutes: 1  # A worker leaves after so long without work.

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0, memory: 3000000000}  # No task runs on the head.
  worker:
    resources: {CPU: 1, memory: 2000000000}  # The container is limited to these.
    min_workers: 0
    max_workers: 2

# setup_commands: [pip install numpy]  # These run in each container before Ray starts.
# env: {STAGE: test, API_KEY: {from_env: API_KEY}}  # Variables and secrets for every host.
# file_mounts: {~/project: ./}  # Where it goes on each host, and what is copied there.
"""
