"""Starts every node's name with that of the team that pays for it."""

from moorage.plugin import Context, NodeType, dns_label, hookimpl


@hookimpl
def moorage_node_name(context: Context, node_type: NodeType, unique: str) -> str:
    team = context.config.plugins["team_names"].get("team", "shared")
    return dns_label(f"{team}-{node_type.name}", unique=unique, limit=40)
