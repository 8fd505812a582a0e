"""The limits that a person sets, what has been spent, and the providers' own limits."""

from datetime import datetime

from sqlalchemy import CheckConstraint

from graphlemon.store.tables.base import Col, Record, column


class Setting(Record):
    config_id: Col[str] = column(primary_key=True)
    updated_by: Col[str]
    updated_at: Col[datetime]


class Budget(Setting):
    __tablename__ = "budget_guardrail_config"
    __table_args__ = (CheckConstraint("limit_value > 0", name="positive"),)

    scope: Col[str]
    limit_type: Col[str]
    limit_value: Col[float | None]  # None lifts a default.
    on_exceed_action: Col[str] = column(default="pause_and_notify")


class Concurrency(Setting):
    __tablename__ = "org_concurrency_config"
    __table_args__ = (CheckConstraint("max_concurrent_goals BETWEEN 1 AND 50", name="range"),)

    max_concurrent_goals: Col[int]


class LogRetention(Setting):
    __tablename__ = "log_retention_config"

    retention_days: Col[int]
    max_total_size_mb: Col[int | None]


class Spend(Record):
    __tablename__ = "spend"

    account: Col[str] = column(primary_key=True)  # global, day:<date> or task:<id>
    calls: Col[int] = column(default=0)
    tokens: Col[int] = column(default=0)
    cost_usd: Col[float] = column(default=0.0)


class QuotaWait(Record):
    __tablename__ = "quota_wait"

    provider: Col[str] = column(primary_key=True)  # An agent's name; `<name>:opus` for Opus alone.
    limit_type: Col[str]
    started_at: Col[datetime]
    resets_at: Col[datetime | None]
    wake_at: Col[datetime]
    probes: Col[int] = column(default=0)
    probe_attempt_id: Col[str | None]


class Alert(Record):
    """A condition that has been notified, until it clears."""

    __tablename__ = "alert"

    condition: Col[str] = column(primary_key=True)
    raised_at: Col[datetime]
