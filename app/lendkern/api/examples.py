"""Made-up requests for the OpenAPI document. Each works as it stands."""

from lendkern.json_types import JsonObject

_LOANS = [
    (52000, "own", "repaid"),
    (61000, "own", "repaid"),
    (45000, "rent", "repaid"),
    (38000, "own", "repaid"),
    (70000, "rent", "repaid"),
    (None, "own", "repaid"),
    (24000, "rent", "default"),
    (19000, "rent", "default"),
    (31000, "rent", "default"),
    (22000, "own", "default"),
]

TRAINING: JsonObject = {
    "target": "status",
    "bad": "default",
    "rows": [dict(zip(("income", "housing", "status"), loan, strict=True)) for loan in _LOANS],
}
APPLICATION = {"application_id": "A-17", "applicant": {"income": 23000, "housing": "rent"}}
BATCH = {"applications": [APPLICATION, {"applicant": {"income": 58000, "housing": "own"}}]}
INFERENCE = {
    "inputs": [
        {"name": "income", "datatype": "FP64", "shape": [2], "data": [23000, 58000]},
        {"name": "housing", "datatype": "BYTES", "shape": [2], "data": ["rent", "own"]},
    ]
}
POLICY = {"approve_below": 0.3, "decline_from": 0.6}
WORDING = {"wording": {"income.too_low": "Your income is too low for this loan"}}
PROPOSAL = {
    "rules": [
        {
            "code": "floor",
            "when": "income < 20000",
            "action": "decline",
            "text": "Income is too low",
        }
    ]
}
ALTERNATIVES = APPLICATION | {"changeable": {"housing": {"values": ["own", "rent"]}}}
