cluster_name: demo
provider: {type: process}
idle_timeout_minutes: 0.1
head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # so that every task needs a worker
  worker:
    resources: {CPU: 2}
    max_workers: 2
