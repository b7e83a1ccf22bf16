"""A version's validation report. It holds figures over many loans, and no customer's row."""

from datetime import date
from typing import Literal

from pydantic import Field

from lendkern.json_types import JsonObject
from lendkern.model.schema import Notice, OutcomeCount, Reading
from lendkern.model.spec import Shape


class RocPoint(Shape):
    goods_declined: float
    bads_declined: float


class CalibrationBin(Shape):
    predicted: float
    actual: float
    rows: int


class ScoreBand(Shape):
    """The shares of all good loans, and of all bad ones, that score from `low` to `high`."""

    low: float
    high: float
    goods: float
    bads: float


class Cutoff(Shape):
    """What approving every loan with a lower `pd` would have done."""

    pd: float
    approval_rate: float
    default_rate: float | None = Field(description="Among the approved.")
    approved_bad: float = Field(description="Approved loans that defaulted, as a share of all.")


class EffectPoint(Shape):
    label: str
    value: float | None = Field(description="The middle of a range of numbers; else null.")
    points: float = Field(description="The mean contribution to the score.")
    share: float
    default_rate: float


class ColumnEffect(Shape):
    name: str
    importance: float = Field(description="The mean size of its contribution, in points.")
    auc: float | None = Field(description="Of this column alone.")
    effect: list[EffectPoint]


class Group(Shape):
    label: str
    rows: int
    approval_rate: float = Field(description="Under the default policy.")
    approval_ratio: float | None = Field(
        description="To the rate of the most approved group of 30 loans or more."
    )
    default_rate: float
    auc: float | None


class BlockWeight(Shape):
    name: str
    weight: float
    size: int = Field(description="The dimensions of its lift.")


class LinkGain(Shape):
    links: int
    auc_without: float | None
    gain: float | None


class Benchmark(Shape):
    """A plain logistic regression on the same splits."""

    auc: float
    ours_is_better: bool


class Vintage(Shape):
    period: str = Field(examples=["2030-01", "2030-Q1", "2030"])
    rows: int
    defaults: int
    default_rate: float


class RowsUsed(Shape):
    """Which rows one part of the model, or of its validation, rests on."""

    part: Literal["model", "probability", "validation_model", "validation"]
    rows: int
    default_rate: float
    first_date: date | None
    last_date: date | None
    description: str


class GradeFigures(Shape):
    name: str
    share: float = Field(description="Of the loans.")
    predicted: float | None = Field(description="The mean `pd`.")
    actual: float | None = Field(description="The share that defaulted.")


class RuleFigures(Shape):
    """Shares of the training loans; null for a rule that reads what the book does not hold."""

    code: str
    fired: float | None
    not_evaluated: float | None
    default_rate: float | None = Field(description="Where it fired.")


class PolicyFigures(Shape):
    version: int
    grades: list[GradeFigures] = Field(description="Read off `cutoffs`, so on held-out rows.")
    rules: list[RuleFigures]


class Report(Shape):
    """Figures are out of sample. Where `validation` is null the book was too small for that:
    they are null too, and the curves and tables come from the training rows."""

    rows: int
    defaults: int
    default_rate: float
    data_hash: str
    reading: Reading
    method: str
    settings: JsonObject = Field(description="What was given or chosen.")
    validation: str | None = Field(description="How rows were held out.")
    validation_rows: int
    auc: float | None
    auc_interval: tuple[float, float] | None = Field(description="95%, by DeLong's method.")
    gini: float | None
    ks: float | None
    brier: float | None
    logistic: Benchmark | None
    links: LinkGain | None
    roc: list[RocPoint]
    calibration: list[CalibrationBin]
    score_bands: list[ScoreBand]
    cutoffs: list[Cutoff] = Field(min_length=1)
    columns: list[ColumnEffect] = Field(description="The most important first.")
    groups: dict[str, list[Group]] = Field(description="For each `audit` column.")
    blocks: list[BlockWeight]
    warnings: list[Notice]
    outcomes: list[OutcomeCount] = Field([], description="As the training file had them.")
    vintages: list[Vintage] = Field([], description="With `date`; the oldest first.")
    rows_used: list[RowsUsed] = Field([], description="Which rows fitted what.")
    policy: PolicyFigures | None = Field(None, description="Only where it is asked for.")
