"""The library's index. The files hold the text; these rows hold its versions and the reason for each edit."""

from datetime import datetime

from sqlalchemy import ForeignKey, UniqueConstraint

from graphlemon.domain.values import Json
from graphlemon.store.tables.base import Col, Record, column


class SkillEntry(Record):
    __tablename__ = "skill"

    skill_id: Col[str] = column(primary_key=True)
    owner_org_node: Col[str]
    file_path: Col[str]
    current_git_commit_sha: Col[str]
    source: Col[str]
    migrated_from_profile: Col[str | None]
    status: Col[str]


class SkillIteration(Record):
    __tablename__ = "skill_iteration"
    __table_args__ = (UniqueConstraint("skill_id", "number"),)

    iteration_id: Col[str] = column(primary_key=True)
    skill_id: Col[str] = column(ForeignKey("skill.skill_id"))
    number: Col[int]  # From 1 for each skill: an order that no clock can upset.
    triggered_by_bug_id: Col[str] = column(ForeignKey("bug_record.bug_id"))
    before_git_commit_sha: Col[str]
    after_git_commit_sha: Col[str]
    change_summary: Col[str]
    content_digest: Col[str]  # Of the text that was asked for, so that a repeated request is known.
    applied_at: Col[datetime]
    rollback_of_iteration_id: Col[str | None] = column(ForeignKey("skill_iteration.iteration_id"))


class AgentProfile(Record):
    __tablename__ = "agent_profile"

    org_node: Col[str] = column(primary_key=True)
    soul_file_path: Col[str]
    agents_file_path: Col[str | None]
    migrated_from_profile: Col[str]
    current_git_commit_sha: Col[str]


class OrgGraphDefinition(Record):
    __tablename__ = "org_graph_definition"

    graph_id: Col[str] = column(primary_key=True)
    version: Col[str]
    nodes: Col[list[Json]]
    edges: Col[list[Json]]
    file_path: Col[str]
    status: Col[str]
