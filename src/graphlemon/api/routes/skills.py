"""The library: skills and their history, the roles' profiles, and the org graph."""

from fastapi import Response

from graphlemon.api.bodies import ProfileImport, Rollback, SkillUpdate
from graphlemon.api.context import HubDep, new_router, reply
from graphlemon.engine import profiles, skills
from graphlemon.store.tables.base import as_dict, as_dicts

router = new_router("skills", "/api")


@router.get("/skills")
async def list_skills(hub: HubDep) -> Response:
    return reply(skills.listing(hub))


@router.get("/skills/diff")
async def diff_skills(hub: HubDep, before: str, after: str) -> Response:
    """The difference between two commits of the library."""
    return reply({"diff_text": await skills.diff(hub, before, after)})


@router.post("/skills/import")
async def import_profile(hub: HubDep, body: ProfileImport) -> Response:
    """Copy in a folder's SOUL.md, AGENTS.md and skills for one role. Code: PATH_NOT_FOUND."""
    return reply(await profiles.import_profile(hub, body.folder, body.role))


@router.get("/skills/{skill_id}/audit")
async def audit_skill(hub: HubDep, skill_id: str) -> Response:
    """The skill's iterations, oldest first."""
    return reply(as_dicts(skills.audit(hub, skill_id)))


@router.post("/skills/{skill_id}/update")
async def update_skill(hub: HubDep, skill_id: str, body: SkillUpdate) -> Response:
    """Rewrite the skill, in a commit of its own. Code: MISSING_TRIGGER_REF."""
    iteration = await skills.update(
        hub,
        skill_id,
        bug_id=body.triggered_by_bug_id,
        new_content=body.new_content,
        change_summary=body.change_summary,
    )
    return reply(as_dict(iteration, "iteration_id", "after_git_commit_sha"))


@router.post("/skills/{skill_id}/rollback")
async def roll_back_skill(hub: HubDep, skill_id: str, body: Rollback) -> Response:
    """Return the skill to its text before that iteration. Code: ITERATION_NOT_FOUND."""
    iteration = await skills.rollback(hub, skill_id, body.iteration_id)
    return reply({"new_iteration_id": iteration.iteration_id})


@router.get("/org-graph")
async def get_org_graph(hub: HubDep) -> Response:
    return reply(profiles.org_graph(hub))


@router.get("/profiles")
async def list_profiles(hub: HubDep) -> Response:
    return reply(profiles.profiles(hub))
