pytest_plugins = ["moorage.testing"]


def test_a_nodes_name_starts_with_its_teams(open_cluster, tmp_path):
    cluster = open_cluster(
        {
            "provider": {"type": "folders", "folder": str(tmp_path)},
            "plugins": {"team_names": {"team": "Vision Lab"}},
            "available_node_types": {"small": {}},
        }
    )
    assert cluster.render("small").name.startswith("vision-lab-small-")
    assert cluster.create("small").name.startswith("vision-lab-small-")
