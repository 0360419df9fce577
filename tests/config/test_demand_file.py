import json

import pytest

from moorage._config.demand_file import load_demand
from moorage._model.demand import Demand, Group, LabelTerm, Request, Shape, Strategy
from moorage._model.errors import ConfigError
from tests.config.throwaway import places


@pytest.fixture
def demand(tmp_path):
    def demand(*entries, text=None):
        file = tmp_path / "demand.json"
        file.write_text(text or "[\n" + ",\n".join(map(json.dumps, entries)) + "\n]")
        return load_demand(file)

    return demand


def test_equal_shapes_are_counted_together(demand):
    found = demand(
        {"resources": {"CPU": 0.5}, "count": 10},
        {"resources": {"CPU": 0.5, "GPU": 0}},
        {"resources": {"CPU": 9}, "count": 0},
        {"bundles": [{"GPU": 1}, {"GPU": 1}], "strategy": "STRICT_SPREAD", "count": 2},
    )
    group = Group((Request(Shape.of({"GPU": 1}), 2),), Strategy.STRICT_SPREAD)
    assert found == Demand((Request(Shape.of({"CPU": 0.5}), 11),), (group, group))
    assert demand() == Demand()


@pytest.mark.parametrize(
    ("text", "values", "negated"),
    [("a", "a", False), ("!a", "a", True), ("in(b, a)", "ab", False), ("!in(a,b)", "ab", True)],
)
def test_label_selectors_have_rays_syntax(demand, text, values, negated):
    [request] = demand({"resources": {}, "label_selector": {"zone": text}}).requests
    assert request.shape.selectors == ((LabelTerm("zone", tuple(values), negated),),)


def test_every_mistake_gets_its_line(demand):
    with pytest.raises(ConfigError, match="Did you mean 'STRICT_SPREAD'") as refusal:
        demand(
            {"resource": {"CPU": 1}},
            {"resources": {"CPU": float("nan")}, "count": -1},
            {"bundles": [{"CPU": 1}], "strategy": "strict-spread"},
            {"resources": {}, "label_selector": {"zone": "in(a"}},
            {"bundles": [{"CPU": 1}], "count": 10**9},
            7,
        )
    assert places(refusal.value.problems) == [
        (2, "[0].resource"),
        (3, "[1].resources.CPU"),
        (3, "[1].count"),
        (4, "[2].strategy"),
        (5, "[3].label_selector.zone"),
        (6, "[4].count"),
        (7, "[5]"),
    ]


def test_a_lone_entry_is_shown_the_list(demand):
    with pytest.raises(ConfigError, match="must hold one list"):
        demand(text='{"resources": {"CPU": 1}}')
