# A day's work for simulate-cluster.yaml. docs/simulator.md explains every key.
duration: 24h
work:
  - {name: nightly, resources: {CPU: 4}, runs: [40m, 100m], count: 120, at: 1h}
  - {name: notebooks, resources: {CPU: 2}, runs: [10m, 50m], per_hour: 250, at: 8h, until: 19h}
  - {name: sweep, resources: {CPU: 8}, runs: [30m, 90m], count: 50, at: 13h}
  - name: training
    bundles: [{GPU: 4}, {GPU: 4}]
    strategy: STRICT_SPREAD
    runs: [2h, 5h]
    at: 5h
    every: 3h
    until: 19h
cloud:
  boot: [40s, 90s]
  setup: 2m
  calls_per_minute: 100
  node_types:
    cpu_spot:
      preemptions_per_hour: 0.05
      stock_outs: [{at: 12h, until: 15h}]
    gpu: {boot: 4m, setup: 6m, quota: 4}
