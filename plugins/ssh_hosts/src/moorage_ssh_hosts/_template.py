"""The file that `moorage init` writes."""

TEMPLATE = """\
# A Ray cluster on machines that you reach over SSH.
cluster_name: my-cluster
provider:
  type: local
  # Put your own here: addresses, names, or aliases from ~/.ssh/config.
  head_ip: 192.0.2.10
  worker_ips: [192.0.2.11, 192.0.2.12]

# Without these, ~/.ssh/config, the agent and your usual keys decide.
# auth: {ssh_user: ubuntu, ssh_private_key: ~/.ssh/id_ed25519}

min_workers: 0  # Workers join when there is work for them.
idle_timeout_minutes: 5

# These run on each host before Ray starts. All hosts need the same Python and Ray.
setup_commands:
  - >-
    command -v ray >/dev/null || { python3 -m venv ~/ray-env
    && ~/ray-env/bin/pip install 'ray[default]'
    && echo '. ~/ray-env/bin/activate' >> ~/.bashrc; }

# env: {STAGE: test, API_KEY: {from_env: API_KEY}}  # Variables and secrets for every host.
# file_mounts: {~/project: ./}  # Where it goes on each host, and what is copied there.
"""
