"""Skills that learn: each edit is one commit and one row, tied to the bug that caused it."""

import json
from collections.abc import Collection
from hashlib import sha256

from graphlemon.domain.errors import Conflict, NotFound, Refusal
from graphlemon.domain.ids import new_id
from graphlemon.domain.values import Json
from graphlemon.engine.hub import Hub
from graphlemon.engine.library import skill_file
from graphlemon.engine.library_files import TEXT_LIMIT, parse_skill, put_file, with_front_matter
from graphlemon.engine.library_index import digest_of, editing, settle
from graphlemon.store.tables.base import as_dict
from graphlemon.store.tables.skills import SkillEntry, SkillIteration
from graphlemon.store.tables.tasks import Bug


async def sync(hub: Hub) -> None:
    """Settle an edit that a crash cut short, and index the files as they are now."""
    if hub.library.history.intent.exists():
        async with hub.library.history.lock:
            await settle(hub)
        await hub.library.open()
    async with editing(hub):
        pass


def listing(hub: Hub) -> list[Json]:
    latest = {each.skill_id: each for each in hub.db.all(SkillIteration, order=SkillIteration.number)}
    entries = hub.db.all(SkillEntry, order=SkillEntry.skill_id)
    return [_described(hub, entry, latest.get(entry.skill_id)) for entry in entries]


def _described(hub: Hub, entry: SkillEntry, latest: SkillIteration | None) -> Json:
    described = {
        **as_dict(entry),
        "description": "",
        "error": None,
        "iteration_count": latest.number if latest else 0,
        "last_iterated_at": latest and latest.applied_at,
    }
    try:
        described["description"] = hub.library.skill(entry.skill_id).description
    except NotFound:
        described["status"] = "archived"
    except Refusal as error:
        described["error"] = error.message
    return described


def audit(hub: Hub, skill_id: str) -> list[SkillIteration]:
    """Oldest first."""
    _entry(hub, skill_id)
    return _iterations(hub, skill_id)


async def diff(hub: Hub, before: str, after: str) -> str:
    history = hub.library.history
    if (text := await history.diff(before, after)) is not None:
        return text
    field = "after" if await history.resolve(before) else "before"
    message = f"`{field}` must be a commit of the skill library, as a skill's audit log lists them."
    raise Refusal(message, code="INVALID_INPUT", field=field)


async def update(
    hub: Hub, skill_id: str, *, bug_id: str | None, new_content: str, change_summary: str
) -> SkillIteration:
    """Asking again for an edit that still stands returns that edit."""
    bug = _trigger(hub, bug_id)
    if not change_summary.strip():
        raise Refusal("Say what changed, and why.", code="INVALID_INPUT", field="change_summary")
    async with editing(hub):
        content = _checked(hub, _entry(hub, skill_id), new_content)
        digest = sha256(new_content.encode(errors="replace")).hexdigest()
        for edit in _standing(hub, skill_id):
            if (edit.triggered_by_bug_id, edit.content_digest) == (bug.bug_id, digest):
                return edit
        return await _apply(hub, skill_id, bug, content, change_summary, digest=digest)


async def rollback(
    hub: Hub, skill_id: str, iteration_id: str, *, bug_id: str | None = None
) -> SkillIteration:
    """Return the skill to its text before an iteration.

    With `bug_id` it is the engine that asks, because that bug recurred. Then only this iteration's lines are
    undone, so later edits stay, and asking twice does it once.
    """
    history, name = hub.library.history, skill_file(skill_id)
    async with editing(hub):
        _entry(hub, skill_id)
        target = hub.db.get(SkillIteration, iteration_id)
        if target is None or target.skill_id != skill_id:
            message = f"The skill {skill_id} has no iteration {iteration_id!r}. Its audit log lists them."
            raise NotFound(message, code="ITERATION_NOT_FOUND", field="iteration_id")
        if not await history.resolve(target.before_git_commit_sha):
            raise Conflict(f"{hub.library.root} no longer has the commit {target.before_git_commit_sha}.")
        bug = _trigger(hub, bug_id or target.triggered_by_bug_id)
        content = await history.content_at(target.before_git_commit_sha, name)
        if bug_id:
            for done in _iterations(hub, skill_id):
                if (done.rollback_of_iteration_id, done.triggered_by_bug_id) == (iteration_id, bug_id):
                    return done
            edited = await history.content_at(target.after_git_commit_sha, name)
            content = await history.merge(history.read(name), edited, content)
        return await _apply(hub, skill_id, bug, content, f"Roll back: {target.change_summary}", undoes=target)


def standing_edit(hub: Hub, skill_id: str, bug_ids: Collection[str]) -> SkillIteration | None:
    """The newest edit that one of these bugs caused and that is not rolled back."""
    return next((edit for edit in _standing(hub, skill_id) if edit.triggered_by_bug_id in bug_ids), None)


def _standing(hub: Hub, skill_id: str) -> list[SkillIteration]:
    """The edits in force, newest first. A rollback that was itself rolled back undoes nothing."""
    edits, undone = [], set()
    for iteration in reversed(_iterations(hub, skill_id)):
        if iteration.iteration_id in undone:
            continue
        if iteration.rollback_of_iteration_id:
            undone.add(iteration.rollback_of_iteration_id)
        else:
            edits.append(iteration)
    return edits


def _iterations(hub: Hub, skill_id: str) -> list[SkillIteration]:
    return hub.db.all(SkillIteration, SkillIteration.skill_id == skill_id, order=SkillIteration.number)


def _entry(hub: Hub, skill_id: str) -> SkillEntry:
    return hub.db.need(SkillEntry, skill_id, f"There is no skill {skill_id!r}.")


def _trigger(hub: Hub, bug_id: str | None) -> Bug:
    if bug_id and (bug := hub.db.get(Bug, bug_id)):
        return bug
    cause = f"There is no bug {bug_id!r}" if bug_id else "No bug is named"
    raise Refusal(
        f"{cause}. A skill edit must name the bug record that caused it.",
        code="MISSING_TRIGGER_REF",
        field="triggered_by_bug_id",
    )


def _checked(hub: Hub, entry: SkillEntry, text: str) -> bytes:
    """The file to write. An edit may leave the front matter out, and cannot change the name or the role."""
    fixed = {"name": entry.skill_id, "role": entry.owner_org_node}
    try:
        old = hub.library.skill(entry.skill_id)
        kept = {"description": old.description, **({"origin": old.origin} if old.origin else {})}
    except Refusal:
        kept = {}  # This edit may be what mends it.
    try:
        if len(text.encode()) > TEXT_LIMIT - 2000:
            raise ValueError(f"it is over {TEXT_LIMIT - 2000:,} bytes")
        if "\0" in text:
            raise ValueError("it holds a NUL character")
        text = text.removeprefix("\ufeff").replace("\r\n", "\n")
        text = with_front_matter(text, {"name": entry.skill_id, **kept}, fixed)
        parse_skill(hub.library.root / skill_file(entry.skill_id), text)
        return text.encode()
    except ValueError as error:
        message = f"That is not a usable skill: {error}. The skill is unchanged."
        raise Refusal(message, code="INVALID_INPUT", field="new_content") from None


async def _apply(
    hub: Hub,
    skill_id: str,
    bug: Bug,
    content: bytes | None,
    summary: str,
    *,
    digest: str = "",
    undoes: SkillIteration | None = None,
) -> SkillIteration:
    """Git and SQL share no transaction. The row decides: without it, `settle` takes the edit back."""
    history, name, iteration_id = hub.library.history, skill_file(skill_id), new_id()
    before = await history.head()
    intent = {"iteration_id": iteration_id, "name": name, "before": before, "content": digest_of(content)}
    put_file(history.intent, json.dumps(intent).encode())
    try:
        if content != history.read(name):
            put_file(history.root / name, content)
            await history.git("add", "--all", "--", name)
        subject = " ".join(summary.replace("\0", " ").encode(errors="replace").decode().split())[:200]
        await history.commit(f"{skill_id}: {subject}\n\nBug: {bug.bug_id}\nIteration: {iteration_id}\n")
        after = await history.head()
        with hub.db.transaction():
            iteration = hub.db.insert(
                SkillIteration,
                iteration_id=iteration_id,
                skill_id=skill_id,
                number=len(_iterations(hub, skill_id)) + 1,
                triggered_by_bug_id=bug.bug_id,
                before_git_commit_sha=before,
                after_git_commit_sha=after,
                change_summary=summary,
                content_digest=digest,
                applied_at=hub.clock.now(),
                rollback_of_iteration_id=undoes and undoes.iteration_id,
            )
            status = "archived" if content is None else "active"
            hub.db.update(
                SkillEntry, skill_id, current_git_commit_sha=after, source="auto_iterated", status=status
            )
            payload = as_dict(
                iteration, "skill_id", "iteration_id", "triggered_by_bug_id", "rollback_of_iteration_id"
            )
            hub.db.emit("skill_iterated", payload, project_id=bug.project_id, task_id=bug.task_id)
        return iteration
    finally:
        await settle(hub)
