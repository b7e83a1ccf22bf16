"""The outcomes and monitoring pages of a timed version."""

from dataclasses import replace

from tests.console.driver import expect
from tests.lending import monitoring, train
from tests.services.monitoring.test_timed import SHAPE, lend
from tests.timed_books import TIMED_SPEC, timed_rows


def test_an_export_is_held_against_the_loans_ages(console, server, name):
    train(server, name, timed_rows(600, SHAPE), **TIMED_SPEC)
    export = lend(server, name, replace(SHAPE, history=5), 200, seed=1)
    console.sign_in("outcomes")
    console.upload("File of outcomes", "export.csv", export.to_csv(index=False).encode())
    console.field("Exported on").fill("2024-06-30")
    console.page.get_by_label("Model").first.select_option(name)
    console.button("Record outcomes").click()
    console.sees("As of 2024-06-30")

    oldest = monitoring(server, name)["vintages"][0]
    console.open(f"models/{name}/monitoring")
    console.sees("Predicted rates are of default by each loan's own age.")
    for table in ("Months", "Vintages"):
        expected = f"{oldest['curve'][-1]['expected']:.1%}"
        expect(console.row(table, oldest["month"])).to_contain_text(expected)
