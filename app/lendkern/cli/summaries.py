"""Versions, files and decisions, laid out for people."""

from collections.abc import Iterable

from lendkern.cli.output import print_facts, print_table, printable, results
from lendkern.datasets.inspection import Inspection
from lendkern.model.schema import Notice, Reading
from lendkern.services.registry.aliases import RegisteredModel
from lendkern.services.registry.versions import Version
from lendkern.services.scoring.log import DecisionRecord


def print_models(models: list[RegisteredModel]) -> None:
    rows = (
        (v.model, v.version, _role(m, v.version), v.method, v.rows, v.auc, v.origin, v.created_at)
        for m in models
        for v in m.versions
    )
    headers = ["Model", "Version", "Role", "Method", "Rows", "AUC", "Origin", "Created"]
    print_table(headers, rows, "No models yet. Train one with `lendkern train FILE`.")


def print_version(version: Version, model: RegisteredModel) -> None:
    report = version.report
    serving = _role(model, version.version) or (
        f"not serving; `lendkern promote {model.name} {version.version}` makes it the champion"
    )
    facts: dict[str, object] = {
        "Model": f"{model.name}, version {version.version} ({serving})",
        "Method": version.method,
        "Loans": f"{report.rows:,}, default rate {report.default_rate:.1%}",
        **_reading_facts(report.reading),
    }
    if report.auc_interval is not None:
        low, high = report.auc_interval
        facts["AUC"] = f"{report.auc:.3f} ({low:.3f} to {high:.3f}), on {report.validation}"
        facts["Gini, KS, Brier"] = f"{report.gini:.3f}, {report.ks:.3f}, {report.brier:.3f}"
    if report.logistic is not None:
        facts["Logistic AUC"] = f"{report.logistic.auc:.3f}"
    if report.links is not None and report.links.gain is not None:
        facts["Links"] = f"{report.links.links:,}, adding {report.links.gain:+.3f} AUC"
    print_facts(facts)
    results.print()
    importance = {column.name: round(column.importance, 1) for column in report.columns}
    names = [*importance, *(name for name in version.features if name not in importance)]
    rows = ((name, version.features[name].kind, importance.get(name)) for name in names)
    print_table(["Column", "Kind", "Importance (points)"], rows)
    _print_warnings(report.warnings)


def print_inspection(inspection: Inspection) -> None:
    print_facts({"Rows": f"{inspection.rows:,}", **_reading_facts(inspection.reading)})
    results.print()
    rows = (
        (
            column.name,
            column.kind,
            column.empty,
            column.distinct,
            ", ".join(f"{value} ({count})" for value, count in column.values.items())
            if column.values and len(column.values) <= 4
            else ", ".join(column.examples) + ", …" * (column.distinct > len(column.examples)),
        )
        for column in inspection.columns
    )
    print_table(["Column", "Kind", "Empty", "Distinct", "Values"], rows)
    _print_warnings(inspection.warnings)
    for problem in inspection.problems:
        results.print(f"Problem: {printable(problem.detail)}", style="red")


def print_decision(record: DecisionRecord) -> None:
    print_facts(
        {
            "Id": record.decision_id,
            "At": record.decided_at,
            "Model": f"{record.model}, version {record.version}, policy {record.policy_version}",
            "Application": record.application_id,
            "Customer": record.customer_id,
            "Decision": f"{record.decision}; pd {record.pd:.4f}, score {record.score:.1f}",
            **{f"Reason {n}": reason.text for n, reason in enumerate(record.reasons, 1)},
            **{
                f"Override {n}": f"{override.decision}, by {override.by}: {override.reason}"
                for n, override in enumerate(record.overrides, 1)
            },
            "Defaulted": record.bad,
        }
    )
    results.print()
    applicant = record.applicant or {}
    ranked = sorted(record.contributions.items(), key=lambda entry: entry[1])
    rows = ((name, str(applicant.get(name, "")), f"{points:+.1f}") for name, points in ranked)
    print_table(["Column", "Value", "Points"], rows)
    _print_warnings(record.warnings)


def _role(model: RegisteredModel, version: int) -> str:
    retired = any(v.version == version and v.retired_at for v in model.versions)
    aliases = [alias for alias, number in model.aliases.items() if number == version]
    return "retired" if retired else ", ".join(aliases)


def _reading_facts(reading: Reading) -> dict[str, object]:
    shown = reading.model_dump(exclude={"format", "skipped"}, exclude_none=True)
    details = [f"{name.replace('_', ' ')} {value!r}" for name, value in shown.items()]
    facts: dict[str, object] = {"Read as": ", ".join([reading.format, *details])}
    if reading.skipped:
        counts = (f"{count} {cause.replace('_', ' ')}" for cause, count in reading.skipped.items())
        facts["Rows skipped"] = ", ".join(counts)
    return facts


def _print_warnings(warnings: Iterable[Notice]) -> None:
    for warning in warnings:
        results.print(f"Warning: {printable(warning.message)}", style="yellow")
