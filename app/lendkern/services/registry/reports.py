"""A version's validation report, with what depends on today's policy, champion and settings."""

from lendkern.credit.fairness import low_ratios
from lendkern.credit.policy import Policy
from lendkern.model.report import Report
from lendkern.model.schema import Notice, by_gravity
from lendkern.render.report_page import report_page
from lendkern.services.registry.cache import find_policy
from lendkern.services.registry.versions import describe
from lendkern.services.service import Service
from lendkern.services.strategy.book_figures import approves_by_default, under_policy


def get_report(
    service: Service, name: str, version: int, policy: int | None = None, against: int | None = None
) -> Report:
    """With the figures under a version of the policy, and against another version, if named."""
    row, threshold = service.cache.row(name, version), service.settings.fairness_threshold
    report = describe(row).report
    warnings = [warning for warning in report.warnings if warning.code != "low_approval_ratio"]
    figures, groups, when = None, report.groups, "Under the default policy"
    if policy is not None:
        figures, limits = under_policy(service, row, report, policy)
        warnings += limits
        if figures.groups is not None:
            groups, when = figures.groups, f"Under policy {policy}"
    elif report.groups:
        warnings += _other_policy_in_force(service, name)
    update = {
        "warnings": sorted([*low_ratios(groups, threshold, when), *warnings], key=by_gravity),
        "fairness_threshold": threshold,
        "policy": figures,
    }
    return report.model_copy(update=update)


def report_html(
    service: Service, name: str, version: int, policy: int | None = None, against: int | None = None
) -> str:
    """The paper to sign: by default under the policy in force, and against the champion."""
    with service.database.read() as tx:
        policy = find_policy(tx, name, policy).version
    report = get_report(service, name, version, policy, against)
    return report_page(f"{name}, version {version}", report)


def _other_policy_in_force(service: Service, name: str) -> list[Notice]:
    with service.database.read() as tx:
        row = find_policy(tx, name)
    if approves_by_default(Policy.stored(row.rules)):
        return []
    message = (
        f"The groups' figures assume the default policy, but policy {row.version} is in force, "
        "and its ratios may be far lower. Ask for the report under that policy."
    )
    return [Notice(code="policy_not_applied", message=message)]
