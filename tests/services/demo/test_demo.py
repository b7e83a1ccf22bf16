from tests.harness import ok
from tests.in_process import ThreadServer
from tests.lending import monitoring


def test_the_demo_has_months_of_traffic_with_a_drift_and_outcomes(home):
    with ThreadServer(home, "--demo") as server:
        found = monitoring(server, "demo")
        drifted = [n for n, drift in found["features"].items() if drift["status"] != "ok"]
        assert drifted == ["income", "burden"]
        assert [grade["name"] for grade in found["grades"]] == list("ABCD")
        assert [rule["code"] for rule in found["rules"] if rule["fired"]] == ["fraud", "large_loan"]
        assert found["features"]["income"]["status"] == "alert"
        assert len(found["performance"]["months"]) >= 4
        assert found["rates"]["override_rate"] > 0
        server.restart()
        assert ok(server.get("/v1/models/demo/monitoring"))["rates"] == found["rates"]
