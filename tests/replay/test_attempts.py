from scheduling.services import attempts
from tests.storage.builders import imported, node, pod
from tests.support.runs import drain


def test_the_api_replays_an_attempt_with_no_body(db, client):
    imported(node("a"), pod("web"))
    answer = client.post(f"/api/v1/attempts/{attempts.stored().get().id}/replay/", content_type="application/json")
    assert answer.status_code == 202
    drain()
    result = client.get(answer["Location"]).json()["result"]
    assert (result["identical"], result["differences"]) == (True, [])
