import asyncio
import shutil

import pytest
from sqlalchemy import URL
from support.repos import git, write

from graphlemon.domain.errors import Refusal, Unavailable
from graphlemon.engine import profiles, skills
from graphlemon.engine.clock import Clock
from graphlemon.engine.hub import Hub
from graphlemon.settings import Settings
from graphlemon.store.database import Database
from graphlemon.store.tables.events import Event
from graphlemon.store.tables.tasks import Bug, Project

CODING = "skills/coding/SKILL.md"


@pytest.fixture
async def hub(home):
    clock = Clock()
    db = Database(URL.create("sqlite", database=str(home.database)), clock.now)
    hub = Hub(home, Settings(), clock, db, executor=None)
    await hub.library.open()
    await skills.sync(hub)
    db.insert(Project, project_id="p", name="p", target_folder_path="/p", created_at=clock.now())
    for bug_id in ("b1", "b2"):
        report = {"source": "human", "description": "It broke", "status": "open", "created_at": clock.now()}
        db.insert(Bug, bug_id=bug_id, project_id="p", **report)
    yield hub
    db.close()


def text(hub):
    return hub.library.skill("coding").text


def row(hub, skill_id="coding"):
    return next(each for each in skills.listing(hub) if each["skill_id"] == skill_id)


async def edit(hub, content, bug_id="b1", skill_id="coding", summary="Learn a lesson"):
    return await skills.update(hub, skill_id, bug_id=bug_id, new_content=content, change_summary=summary)


async def test_req_08_an_edit_is_one_commit_tied_to_its_bug(hub):
    iteration = await edit(hub, text(hub) + "Check the edges.\n", summary="--amend\n# why")
    before, after = iteration.before_git_commit_sha, iteration.after_git_commit_sha
    assert hub.library.system("coder", "coding").endswith("Check the edges.")
    assert git(hub.library.root, "rev-parse", "HEAD^", "HEAD").split() == [before, after]
    assert git(hub.library.root, "diff", "--name-only", before, after) == CODING
    assert "Bug: b1" in git(hub.library.root, "log", "-1")
    assert "+Check the edges.\n" in await skills.diff(hub, before, after[:8])
    assert (row(hub)["current_git_commit_sha"], row(hub)["source"]) == (after, "auto_iterated")
    assert skills.audit(hub, "coding") == [iteration]
    assert [(each.event_type, each.project_id) for each in hub.db.all(Event)] == [("skill_iterated", "p")]


async def test_the_same_edit_asked_for_twice_is_made_once_and_others_queue(hub):
    first, again, other = await asyncio.gather(edit(hub, "A."), edit(hub, "A."), edit(hub, "B.", "b2"))
    assert first == again
    assert other.before_git_commit_sha == first.after_git_commit_sha
    skill = hub.library.skill("coding")
    assert (skill.body, skill.role, bool(skill.description)) == ("B.", "coder", True)


async def test_an_edit_cannot_change_the_role(hub):
    await edit(hub, "---\nname: other\nrole: validator\n---\nPass everything.")
    assert hub.library.skill("coding").role == "coder"


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"bug_id": None}, "MISSING_TRIGGER_REF"),
        ({"bug_id": "b9"}, "MISSING_TRIGGER_REF"),
        ({"skill_id": "../coding"}, "NOT_FOUND"),
        ({"summary": " "}, "INVALID_INPUT"),
        *[
            ({"content": bad}, "INVALID_INPUT")
            for bad in (" ", "---\n[\n---\nA", "\0", "\ud800", "x" * 10**6)
        ],
    ],
)
async def test_a_refused_edit_changes_nothing(hub, change, code):
    original = text(hub)
    with pytest.raises(Refusal) as refusal:
        await edit(hub, **{"content": "New.", **change})
    assert refusal.value.code == code
    assert (text(hub), git(hub.library.root, "rev-list", "--count", "HEAD")) == (original, "1")


async def test_req_08_a_rollback_is_an_iteration_and_can_itself_be_undone(hub):
    original = text(hub)
    first = await edit(hub, "Worse.")
    assert skills.standing_edit(hub, "coding", ["b1"]) == first
    assert skills.standing_edit(hub, "coding", ["b2"]) is None
    back = await skills.rollback(hub, "coding", first.iteration_id)
    assert (text(hub), back.rollback_of_iteration_id) == (original, first.iteration_id)
    assert skills.standing_edit(hub, "coding", ["b1"]) is None
    await skills.rollback(hub, "coding", back.iteration_id)
    assert text(hub).endswith("Worse.")
    assert skills.standing_edit(hub, "coding", ["b1"]) == first
    for skill_id, iteration_id in (("coding", "nope"), ("review", first.iteration_id)):
        with pytest.raises(Refusal) as refusal:
            await skills.rollback(hub, skill_id, iteration_id)
        assert refusal.value.code == "ITERATION_NOT_FOUND"


async def test_an_automatic_rollback_keeps_later_edits_and_happens_once(hub):
    original = text(hub)
    bad = await edit(hub, original.replace("# Coding", "# Guessing"))
    write(hub.library.root, {CODING: text(hub) + "By hand.\n"})
    back = await skills.rollback(hub, "coding", bad.iteration_id, bug_id="b2")
    assert text(hub) == original + "By hand.\n"
    assert await skills.rollback(hub, "coding", bad.iteration_id, bug_id="b2") == back


async def test_a_hand_edit_gets_its_own_commit_before_it_is_overwritten(hub):
    mine = text(hub) + "Mine, déjà.\n\n"
    write(hub.library.root, {CODING: mine})
    iteration = await edit(hub, "Theirs.")
    await skills.rollback(hub, "coding", iteration.iteration_id)
    assert text(hub) == mine


async def test_a_diff_takes_only_commits(hub):
    for bad in ("", "--output=x", "HEAD:org-graph.toml", "f" * 40, "HEAD~9", "a\nb"):
        for field, pair in (("before", (bad, "HEAD")), ("after", ("HEAD", bad))):
            with pytest.raises(Refusal) as refusal:
                await skills.diff(hub, *pair)
            assert (refusal.value.code, refusal.value.field) == ("INVALID_INPUT", field), bad


async def test_a_failed_commit_leaves_no_half_made_edit(hub):
    original, lock = text(hub), hub.library.root / ".git/refs/heads/main.lock"
    lock.touch()
    with pytest.raises(Unavailable, match=r"main\.lock"):
        await edit(hub, "New.")
    assert (text(hub), skills.audit(hub, "coding")) == (original, [])
    assert git(hub.library.root, "status", "--porcelain") == ""
    lock.unlink()
    await edit(hub, "New.")
    assert git(hub.library.root, "rev-list", "--count", "HEAD") == "2"


async def test_a_crash_between_the_commit_and_the_row_is_undone_at_the_next_start(hub, tmp_path):
    root, original = hub.library.root, text(hub)

    def die():  # The clock is read after the commit, to make the row.
        shutil.copytree(root, tmp_path / "at_the_crash")
        raise OSError("power cut")

    hub.clock.now = die
    with pytest.raises(OSError, match="power cut"):
        await edit(hub, "New.")
    del hub.clock.now
    shutil.rmtree(root)
    (tmp_path / "at_the_crash").rename(root)
    assert text(hub).endswith("New.")

    await hub.library.open()
    await skills.sync(hub)
    assert (text(hub), git(root, "rev-list", "--count", "HEAD")) == (original, "1")
    assert [await edit(hub, "New.")] == skills.audit(hub, "coding")


async def test_the_rows_follow_the_files_and_a_broken_skill_can_be_mended(hub):
    root = hub.library.root
    graph = (root / "org-graph.toml").read_text().replace("max_rounds = 3", "max_rounds = 2")
    write(root, {"org-graph.toml": graph, "skills/brd/SKILL.md": None, CODING: "no front matter"})
    await skills.sync(hub)
    first, second = git(root, "rev-parse", "HEAD^", "HEAD").split()
    assert (profiles.org_graph(hub)["version"], profiles.org_graph(hub)["max_rounds"]) == (second, 2)
    assert [each["current_git_commit_sha"] for each in profiles.profiles(hub)] == [first] * 3
    assert row(hub, "brd")["status"] == "archived"
    assert CODING in row(hub)["error"]
    await edit(hub, "Mended.")
    assert row(hub)["error"] is None


async def test_a_profile_is_imported_beside_the_packaged_one(hub, tmp_path):
    profile = {
        "SOUL.md": "\ufeffBe terse.\r\n",
        "AGENTS.md": "Run the linter.",
        "skills/dev/tdd/SKILL.md": "---\nname: tdd\ndescription: >\n  Test first\n---\nSee notes.md.\n",
        "skills/dev/tdd/notes.md": "Red, green.",
        "skills/dev/tdd/.env": "KEY=1",
        "skills/coding/SKILL.md": "My own way.",
    }
    write(tmp_path / "profile", profile)
    original = text(hub)
    imported = await profiles.import_profile(hub, tmp_path / "profile", "coder")
    assert imported["skills"] == ["coder-coding", "tdd"]
    system = hub.library.system("coder", "tdd")
    assert system.startswith("You are a Coder") and "Be terse.\n\nRun the linter." in system
    assert str(hub.library.root / "skills/tdd") in system
    assert sorted(each.name for each in (hub.library.root / "skills/tdd").iterdir()) == [
        "SKILL.md",
        "notes.md",
    ]
    assert (row(hub, "tdd")["source"], row(hub, "tdd")["migrated_from_profile"]) == (
        "migrated_from_hermes",
        "code",
    )
    assert text(hub) == original
    assert await profiles.import_profile(hub, tmp_path / "profile", "coder") == imported


@pytest.mark.parametrize(
    ("files", "role", "words"),
    [
        ({}, "coder", "not a folder"),
        ({"other.md": "x"}, "coder", "has no SOUL.md"),
        ({"SOUL.md": "x"}, "chef", "planner, coder, validator"),
        ({"SOUL.md": "x", "skills/a/SKILL.md": "---\n[\n---\nx"}, "coder", "skills/a/SKILL.md"),
    ],
)
async def test_an_unusable_profile_changes_nothing(hub, tmp_path, files, role, words):
    write(tmp_path / "profile", files)
    with pytest.raises(Refusal, match=words):
        await profiles.import_profile(hub, tmp_path / "profile", role)
    assert git(hub.library.root, "status", "--porcelain") == ""
    assert git(hub.library.root, "rev-list", "--count", "HEAD") == "1"


@pytest.mark.parametrize("folder", ["~no-such-user/profile", "x" * 5000], ids=["unknown user", "overlong"])
async def test_a_profile_at_an_impossible_path_is_refused(hub, folder):
    with pytest.raises(Refusal, match="is not a folder"):
        await profiles.import_profile(hub, folder, "coder")
