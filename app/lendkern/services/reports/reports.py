"""A version's validation report, with what depends on today's policy, champion and settings."""

from lendkern.data.schema import WarningMessage, severity_key
from lendkern.db import registry
from lendkern.db.clock import now
from lendkern.db.database import Database
from lendkern.decisioning.policy import Policy
from lendkern.metrics.fairness import low_ratio_warnings
from lendkern.model.report import HeadToHead, Report, classify_auc_gain
from lendkern.services.catalog.lookup import find_policy
from lendkern.services.catalog.versions import describe
from lendkern.services.registry.aliases import get_version
from lendkern.services.registry.version_store import VersionStore
from lendkern.services.reports.head_to_head import head_to_head
from lendkern.services.reports.policy_figures import approves_by_default, under_policy
from lendkern.settings import Settings
from lendkern.validation.html.report_page import report_page
from lendkern.validation.html.subject import ReportSubject


def get_report(
    versions: VersionStore,
    settings: Settings,
    name: str,
    version: int,
    policy: int | None = None,
    against: int | None = None,
) -> Report:
    """With the figures under a version of the policy, and against another version, if named."""
    row, threshold = versions.row(name, version), settings.fairness_threshold
    report = describe(row).report
    warnings = [warning for warning in report.warnings if warning.code != "low_approval_ratio"]
    figures, groups, when = None, report.groups, "Under the default policy"
    if policy is not None:
        figures, limits = under_policy(versions, row, report, policy)
        warnings += limits
        if figures.groups is not None:
            groups, when = figures.groups, f"Under policy {policy}"
    elif report.groups:
        warnings += _other_policy_in_force(versions.database, name)
    compared = None
    if against is not None:
        compared = head_to_head(versions, row, versions.row(name, against))
        warnings += _beaten(compared)
    update = {
        "against": compared,
        "warnings": sorted(
            [*low_ratio_warnings(groups, threshold, when), *warnings], key=severity_key
        ),
        "fairness_threshold": threshold,
        "policy": figures,
    }
    return report.model_copy(update=update)


def report_html(
    versions: VersionStore,
    settings: Settings,
    name: str,
    version: int,
    policy: int | None = None,
    against: int | None = None,
) -> str:
    """The paper to sign: by default under the policy in force, and against the champion."""
    with versions.database.read() as tx:
        policy = find_policy(tx, name, policy).version
    against = against or champion_to_beat(versions.database, name, version)
    report = get_report(versions, settings, name, version, policy, against)
    own = get_version(versions, name, version)
    subject = ReportSubject(
        spec=own.spec,
        features=list(own.features.values()),
        digest=own.digest,
        file_name=own.file_name,
        origin=own.origin,
        parent=own.parent,
        created_at=own.created_at,
        added=own.retraining.added if own.retraining else 0,
        not_added={
            cause: count
            for cause in ("held_out", "immature", "without_outcome", "unreadable")
            if (count := getattr(own.retraining, cause, 0))
        },
        is_champion=_champion(versions.database, name) == version,
        written_at=now(),
    )
    return report_page(f"{name}, version {version}", report, subject)


def champion_to_beat(database: Database, name: str, version: int) -> int | None:
    """None for the champion itself, and where there is none."""
    return None if (champion := _champion(database, name)) == version else champion


def _champion(database: Database, name: str) -> int | None:
    with database.read() as tx:
        champion = registry.aliases_of(tx, name).get("champion")
    return None if champion is None else champion.version


def _beaten(compared: HeadToHead) -> list[WarningMessage]:
    if (own := compared.figures) is None or classify_auc_gain(
        own.gain, own.gain_interval
    ) != "Worse":
        return []
    message = (
        f"Version {compared.version} ranks the same {own.rows:,} loans better: "
        f"AUC {own.other.auc:.3f} against {own.this.auc:.3f}."
    )
    return [WarningMessage(code="other_version_is_better", message=message)]


def _other_policy_in_force(database: Database, name: str) -> list[WarningMessage]:
    with database.read() as tx:
        row = find_policy(tx, name)
    if approves_by_default(Policy.stored(row.rules)):
        return []
    message = (
        f"The groups' figures assume the default policy, but policy {row.version} is in force, "
        "and its ratios may be far lower. Ask for the report under that policy."
    )
    return [WarningMessage(code="policy_not_applied", message=message)]
