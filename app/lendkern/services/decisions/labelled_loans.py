"""The loans behind labelled decisions: one for each application, and where each stands in time."""

from collections.abc import Iterable, Sequence

import numpy as np

from lendkern.arrays import Floats, Ints
from lendkern.data.loan_times import LONGEST_TERM
from lendkern.db.labelled import LabelledDecision
from lendkern.db.strategy import LoggedRequest
from lendkern.model.model import Model
from lendkern.services.decisions.applications import Application
from lendkern.survival.reported import ReportedLoans, reported_times


def one_per_application(decisions: Iterable[LabelledDecision]) -> list[LabelledDecision]:
    """Keep the decision of each application that tells most of its loan, oldest first.

    That is a default before a repayment before a running loan, and then the later news.
    """

    def news(decision: LabelledDecision) -> tuple[bool, bool, str, str]:
        day = decision.date or decision.recorded_at[:10]
        return decision.bad, decision.status == "repaid", day, decision.id

    loans: dict[tuple[str | None, str], LabelledDecision] = {}
    for decision in decisions:
        application_id = Application.model_validate_json(decision.request).application_id
        key = decision.customer_id, application_id or decision.id
        loans[key] = max(decision, loans.get(key, decision), key=news)
    return sorted(loans.values(), key=lambda decision: decision.id)


def terms_of(model: Model, X: Floats) -> Ints:
    """Return each applicant's term in months, as a timed model reads it from X, (n, d)."""
    if (column := model.columns.term_column) is not None:
        return np.asarray(np.ceil(np.fmin(X[:, column], LONGEST_TERM)), np.int64)
    term = model.spec.loan.term
    return np.full(len(X), np.ceil(term) if isinstance(term, int | float) else LONGEST_TERM, int)


def times_of(decisions: Sequence[LabelledDecision | LoggedRequest], terms: Ints) -> ReportedLoans:
    """Find the age and life of each decision's loan."""
    days = [(d.decided_at[:10], d.date, (d.recorded_at or "")[:10]) for d in decisions]
    decided, dated, recorded = np.array(days, "datetime64[D]").reshape(-1, 3).T
    return reported_times(decided, dated, recorded, np.array([d.status for d in decisions]), terms)
