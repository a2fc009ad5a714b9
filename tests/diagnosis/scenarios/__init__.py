"""Small clusters with one pending pod, `default/new`. What each must say was worked out by hand."""

from tests.diagnosis.scenarios import devices, neighbours, nodes, queue, resources, volumes

SCENARIOS = {
    name: scenario
    for topic in (resources, nodes, neighbours, volumes, devices, queue)
    for name, scenario in topic.SCENARIOS.items()
}
