"""A client generated from our document. Arguments: URL, key, model. Input: loans as JSON."""

import json
import sys

from generated import AuthenticatedClient
from generated.api.decisions import get_decision
from generated.api.scoring import score, score_batch
from generated.api.training import train
from generated.models import Application, ApplicationApplicant, BatchRequest, TrainingRequest

url, key, model = sys.argv[1:]
client = AuthenticatedClient(url, key, raise_on_unexpected_status=True)
book = TrainingRequest.from_dict(
    {"target": "status", "bad": "default", "rows": json.load(sys.stdin)}
)
version = train.sync(model, client=client, body=book, wait=True)
applicant = ApplicationApplicant.from_dict({"income": 16000, "debt": 0.8, "housing": "rent"})
good, bad = Application(applicant, application_id="A-1"), Application(ApplicationApplicant())
decision = score.sync(model, client=client, body=good)
batch = score_batch.sync(model, client=client, body=BatchRequest([good, bad]))
got = {
    "version": version.version,
    "pd": decision.pd,
    "reasons": [reason.code for reason in decision.reasons],
    "recorded": get_decision.sync(decision.decision_id, client=client).applicant.to_dict(),
    "batch": [type(entry).__name__ for entry in batch.results],
    "refused": score.sync(model, client=client, body=bad).status,
}
print(json.dumps(got))
