"""What follows a snapshot's changes agrees with reading the objects one by one."""

import random
from collections import Counter
from contextlib import ExitStack

import msgspec
import pytest

from scheduling.diagnosis.documents import AttemptOutcome
from scheduling.diagnosis.topics.volumes import _suitability
from scheduling.engine.budgets import budgets_in
from scheduling.engine.release import release_for
from scheduling.engine.scheduler import Scheduler
from scheduling.engine.simulation import Simulation
from scheduling.engine.tally import MatchingPods
from scheduling.engine.volumes import claims as pvc
from scheduling.engine.volumes.matching import NO_MATCH, match_claims, suitable_among
from scheduling.engine.volumes.volume_table import volumes_of_class
from scheduling.kube.objects import parse_object
from scheduling.kube.selectors import Selector
from schedviz.cli.simulate_json import SimulationJson
from tests.engine.manifests import HOST, ZONE, claim, node, obj, pod, snapshot_of, volume

HOSTS = [f"n{number:02}" for number in range(12)]


def churn(snapshot, rng, make, rounds):
    """Puts and removes random objects, inside trials and out of them, and yields after each change."""
    with ExitStack() as trials:
        for _ in range(rounds):
            if (draw := rng.random()) < 0.1:
                trials.enter_context(snapshot.trial())
            elif draw < 0.2:
                trials.close()
            else:
                objects = make()
                snapshot.update(remove=objects) if draw < 0.4 else snapshot.update(objects)
            yield


def some_node(rng, name):
    return node(name, labels={ZONE: rng.choice("ab")})


def some_volume(rng, name):
    def among(key, values, operator="In"):
        return {"key": key, "operator": operator, "values": values}

    here, zone = among(HOST, rng.sample(HOSTS, rng.choice([1, 1, 2]))), among(ZONE, [rng.choice("ab")])
    terms = rng.choice(
        [[], [[here]], [[here]], [[zone]], [[zone, here]], [[here], [zone]], [[among(ZONE, ["a"], "NotIn")]]]
    )
    spec = {
        "storageClassName": rng.choice("xxy"),
        "accessModes": [rng.choice(["ReadWriteOnce"] * 5 + ["ReadOnlyMany"])],
    }
    if terms:
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": each} for each in terms]}}
    if rng.random() < 0.1:
        spec["volumeMode"] = "Block"
    made = volume(name, f"{rng.randint(1, 3)}Gi", "Available", **spec)
    made["metadata"]["labels"] = {"tier": rng.choice("pq")}
    return made


def rebound(rng, found):
    reference = rng.choice([None, None, {"namespace": "default", "name": rng.choice(["c0", "other", "other"])}])
    phase = rng.choice(["Available", "Available", "Bound", "Released"])
    return found.patched({"spec": {"claimRef": reference}, "status": {"phase": phase}})


def plainly_matched(claims, snapshot, host):
    taken = []
    for wanted in sorted(claims, key=pvc.requested_bytes):
        of_class = [each for each in snapshot.all(pvc.VOLUME) if pvc.class_name(each) == pvc.class_name(wanted)]
        sized = [(pvc.capacity_bytes(each), each) for each in sorted(of_class, key=pvc.capacity_bytes)]
        suitable = list(suitable_among(wanted, sized))
        reaching = (
            each
            for each in [each for each in suitable if "claimRef" in each.spec][:1] or suitable
            if (terms := pvc.volume_terms(each)) is None or any(term.matches("", host.labels) for term in terms)
        )
        taken.append(next((each for each in reaching if each not in taken), None))
    return taken


@pytest.mark.parametrize("seed", range(3))
def test_claims_get_the_volumes_that_a_search_of_each_node_finds(seed):
    rng = random.Random(seed)
    snapshot = snapshot_of(*(some_node(rng, host) for host in HOSTS), *(some_volume(rng, f"v{n}") for n in range(16)))

    def change():
        if (draw := rng.random()) < 0.6:
            return [rebound(rng, rng.choice(snapshot.all(pvc.VOLUME)))]
        made = some_volume(rng, f"v{rng.randrange(20)}") if draw < 0.9 else some_node(rng, rng.choice(HOSTS))
        return [parse_object(made)]

    for _ in churn(snapshot, rng, change, 30):
        selectors = [{}, {}, {"selector": {"matchLabels": {"tier": "p"}}}]
        claims = [
            claim(f"c{n}", rng.choice("xxy"), f"{rng.randint(1, 2)}Gi", **rng.choice(selectors)) for n in range(3)
        ]
        claims = list(map(parse_object, claims))
        matches = match_claims(claims, snapshot)
        for row, host in enumerate(snapshot.nodes.nodes):
            found = [None if m.chosen[row] == NO_MATCH else m.table.volumes[m.chosen[row]] for m in matches]
            assert found == plainly_matched(claims, snapshot, host)
        counted = Counter()
        for sample, count in volumes_of_class("x", snapshot).samples_for(claims[0]):
            counted[_suitability(sample, claims[0])[0]] += count
        of_class = [each for each in snapshot.all(pvc.VOLUME) if pvc.class_name(each) == "x"]
        assert list(counted.items()) == list(Counter(_suitability(each, claims[0])[0] for each in of_class).items())


def test_columns_and_tallies_that_skip_some_node_tables_are_as_if_read_afresh():
    rng, snapshot = random.Random(0), snapshot_of()
    crowd = [parse_object(node(f"passing-{number}")) for number in range(400)]

    def change():
        if rng.random() < 0.05:  # enough passing nodes make the rows' serials start afresh
            with snapshot.trial():
                snapshot.update(crowd)
        if rng.random() < 0.5:
            return [parse_object(some_node(rng, host)) for host in rng.sample(HOSTS, 2)]
        return [
            parse_object(pod(f"p{rng.randrange(30)}", labels={"app": rng.choice("abc")}, nodeName=rng.choice(HOSTS)))
        ]

    for _ in churn(snapshot, rng, change, 400):
        table, app, key = snapshot.nodes, rng.choice("abc"), rng.choice([HOST, ZONE, None, None])
        assert table.names == tuple(each.name for each in table.nodes) == tuple(sorted(table.row_of))
        plain = [sum(each.labels["app"] == app for each in snapshot.pods_on(name)) for name in table.names]
        assert snapshot.tally(MatchingPods(Selector.of_labels({"app": app}), None)).tolist() == plain
        if key:
            labels = table.label(key)
            assert [labels.values[code] for code in labels.codes] == [each.labels[key] for each in table.nodes]


def budget(name, app, allowed, disrupted=()):
    status = {"disruptionsAllowed": allowed, "disruptedPods": dict.fromkeys(disrupted, "2026-01-01T00:00:00Z")}
    spec = {"selector": {"matchLabels": {"app": app}}}
    return obj("policy/v1", "PodDisruptionBudget", name, "default", spec=spec, status=status)


def test_the_table_of_budgets_has_their_present_selectors_and_statuses():
    rng, snapshot, shape = random.Random(0), snapshot_of(), parse_object(pod("p", labels={"app": "a"})).shape

    def change():
        return [parse_object(budget(rng.choice("xyz"), rng.choice("aaab"), rng.randrange(3), rng.choice(["", "p"])))]

    for _ in churn(snapshot, rng, change, 100):
        table, plain = budgets_in(snapshot), snapshot.all("PodDisruptionBudget")
        assert table.resources == plain
        assert table.allowed.tolist() == [each.status["disruptionsAllowed"] for each in plain]
        assert sorted(table.disrupted) == [n for n, each in enumerate(plain) if each.status.get("disruptedPods")]
        assert table.covering(shape) == [
            n for n, each in enumerate(plain) if "a" in each.spec["selector"]["matchLabels"].values()
        ]


@pytest.mark.parametrize(("pending", "more"), [(0, {}), (12, {}), (12, {"blocked": []})])
def test_simulate_prints_the_json_of_each_attempts_outcome(pending, more):
    rng = random.Random(0)
    placed = [pod(f"low-{n}", "1", priority=rng.randrange(3), nodeName=HOSTS[n % 12]) for n in range(48)]
    urgent = [pod(f"urgent-{n}", str(rng.randint(1, 4)), priority=rng.randint(1, 4)) for n in range(pending)]
    written, outcomes = [], []
    output = SimulationJson(written.append)
    for attempt in Simulation(Scheduler(release_for("1.34")), snapshot_of(*map(node, HOSTS), *placed, *urgent)):
        output.add(attempt)
        outcomes.append(AttemptOutcome.of(attempt))
    output.finish(more)
    assert any(outcome.preemption for outcome in outcomes) == bool(pending)
    assert b"".join(written) == msgspec.json.encode({"attempts": outcomes, **more}) + b"\n"
