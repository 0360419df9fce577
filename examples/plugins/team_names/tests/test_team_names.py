pytest_plugins = ["moorage.testing"]

FILE = """
provider: {type: process}
plugins: {team_names: {team: Vision Lab}}
available_node_types: {small: {}}
"""


def test_a_nodes_name_starts_with_its_teams(open_cluster):
    cluster = open_cluster(FILE)
    assert cluster.render("small").name.startswith("vision-lab-small-")
    assert cluster.create("small").name.startswith("vision-lab-small-")
