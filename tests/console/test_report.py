"""The report's committee figures, and versions side by side."""

from tests.console.driver import COLUMN, expect
from tests.harness import loans, ok
from tests.lending import train

FEATURES = {"region": {"kind": "audit"}, COLUMN: {"kind": "benchmark"}}


def book(seed):
    return [
        row
        | {
            "region": ("north", "<b>south</b>")[(row["income"] < 35_000) ^ (n % 6 == 0)],
            COLUMN: "ABC"[int(row["debt"] * 3)],
            "day": f"20{10 + n // 60}-01-01",
        }
        for n, row in enumerate(loans(600, seed))
    ]


def test_the_report_follows_the_policy_and_compares_on_the_same_loans(console, server, name):
    for seed in (0, 1):
        train(server, name, book(seed), date="day", features=FEATURES)
    policy = {"approve_below": 0.1, "decline_from": 0.3, "grades": [{"name": "A", "below": 1}]}
    ok(server.put(f"/v1/models/{name}/policy", json=policy))
    report = ok(server.get(f"/v1/models/{name}/versions/2/report?policy=2&against=1"))
    same, south = report["against"]["figures"], report["policy"]["groups"]["region"][0]

    def sees_the_same_loans():
        expect(console.row("Version 2 against version 1", "AUC")).to_have_text(
            f"AUC{same['other']['auc']:.3f}{same['this']['auc']:.3f}"
        )

    console.sign_in(f"models/{name}")
    sees_the_same_loans()
    expect(console.table("Side by side")).not_to_contain_text("AUC")
    console.follow("Version 2")
    console.sees("Under policy 2, region “<b>south</b>” is approved at")
    sees_the_same_loans()
    expect(console.row("Groups by region", "south")).to_contain_text(
        f"{south['approval_ratio']:.3f}"
    )
    swapped = report["benchmarks"][COLUMN]["swap_in"]["default_rate"]
    expect(console.row(f"Swap sets against {COLUMN}", "model")).to_contain_text(f"{swapped:.1%}")
    expect(console.table("Without the strongest proxy for region")).to_contain_text(
        "Without income"
    )
    expect(console.row("Stability between the periods", "The score")).to_contain_text(
        f"{report['stability']['score']['psi']:.3f}"
    )
    expect(console.table("Grades")).to_contain_text(
        f"{report['policy']['grades'][0]['p_value']:.3f}"
    )
    console.settle()
    assert b"Against version 1, the champion" in console.download("Download report")


def test_versions_with_no_common_loans_are_not_compared(console, server, model, model_file):
    ok(server.post(f"/v1/models/{model}/import", content=model_file), 201)
    console.sign_in(f"models/{model}")
    console.sees("No loans to compare them on")
