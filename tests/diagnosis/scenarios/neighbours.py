"""Clashes with other pods: host ports, topology spread and pod affinity."""

from tests.diagnosis.scenarios.parts import Scenario, avoiding, listening, spreading
from tests.engine.manifests import REQUIRED, ZONE, node, pod, term

SCENARIOS = {
    "host port": Scenario(
        [node("a"), listening("x", nodeName="a"), listening("new")],
        "ports:8080",
        ["host port 8080 (TCP)", "default/x holds it on a"],
        "Remove hostPort 8080",
    ),
    "too few domains": Scenario(
        [
            node("a", labels={ZONE: "east"}),
            spreading("x", nodeName="a"),
            spreading("new", constraint={"minDomains": 3}),
        ],
        f"spread:{ZONE}",
        ["skew 2 against maxSkew 1", "minDomains is 3 and there is only 1"],
        "Set minDomains: 1",
    ),
    "the emptiest zone is full": Scenario(
        [
            node("a", labels={ZONE: "east"}),
            node("b", labels={ZONE: "west"}),
            spreading("x", nodeName="a"),
            pod("y", "4", nodeName="b"),
            spreading("new"),
        ],
        f"spread:{ZONE}",
        ["Zone west is full but still counts for spread", "minimum of 0 is west", "on b: 100m CPU short"],
        "Set maxSkew: 2",
    ),
    "misspelt topology key": Scenario(
        [node("a", labels={ZONE: "east"}), spreading("new", "zone")],
        "spread:zone:unlabelled",
        [f"no node has; nodes have {ZONE}"],
        f"Set topologyKey: {ZONE}",
    ),
    "another pod's anti-affinity": Scenario(
        [node("a"), avoiding("x", term(app="web"), nodeName="a"), pod("new", labels={"app": "web"})],
        "affinity:theirs",
        ["anti-affinity of other pods", "default/x on a"],
        "Add a node like a",
    ),
    "anti-affinity with label keys": Scenario(
        [
            node("a"),
            pod("x", labels={"app": "db", "tier": "1"}, nodeName="a"),
            avoiding("new", term(app="db") | {"matchLabelKeys": ["tier"]}, labels={"tier": "1"}),
        ],
        "affinity:anti",
        ["no pod matching app=db, tier=1", "default/x on a"],
        "preferred, not required",
    ),
    "affinity across namespaces": Scenario(
        [
            node("a"),
            pod("cache", labels={"app": "cache"}, namespace="kube-public", nodeName="a"),
            pod("new", affinity={"podAffinity": {REQUIRED: [term(app="cache")]}}),
        ],
        "affinity:no-match",
        ["none is running", "kube-public/cache matches, but the term does not cover its namespace"],
        "look in every namespace",
    ),
    "misspelt affinity": Scenario(
        [
            node("a"),
            pod("cache", labels={"app": "redis"}, nodeName="a"),
            pod("new", affinity={"podAffinity": {REQUIRED: [term(app="Redis")]}}),
        ],
        "affinity:no-match",
        ["Pods in its namespace have app=redis"],
        "match app=redis instead of app=Redis",
    ),
}
