"""The trees that proof derives from a candidate, by putting back files as the base has them.

Equal content gives an equal tree, so a run on one is reused for another.
"""

import posixpath
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate

from graphlemon.checks.harness import (
    MIXED_FILES,
    Kind,
    entry_points,
    kind_of,
    loads_plugin,
    new_plugin_manifests,
    with_test_settings,
)
from graphlemon.domain.paths import Owned
from graphlemon.domain.plans import Acceptance
from graphlemon.domain.project import Check
from graphlemon.engine.proof.bench import Bench
from graphlemon.engine.proof.files import absent_from


@dataclass(frozen=True)
class Derived:
    commit: str
    restored: list[str]


@dataclass(frozen=True)
class Change:
    """A candidate, against its base."""

    bench: Bench
    commit: str
    acceptance: Acceptance
    paths: list[str]
    added: set[str]  # Those of `paths` that the base lacks.
    plugin_manifests: set[str]
    test_paths: Owned  # Those that the project declares.

    @classmethod
    async def of(cls, bench: Bench, commit: str, acceptance: Acceptance) -> "Change":
        paths = await bench.repo.changed(bench.base, commit)
        read, read_base = (partial(bench.repo.read, each) for each in (commit, bench.base))
        added = await absent_from(bench.repo, bench.base, paths)
        plugins = await new_plugin_manifests(paths, read, read_base)
        test_paths = Owned((await bench.config()).test_paths)
        return cls(bench, commit, acceptance, paths, added, plugins, test_paths)

    @cached_property
    def acceptance_files(self) -> list[str]:
        return Owned(self.acceptance.paths).among(self.paths)

    async def without_acceptance(self, retires: Sequence[str]) -> Derived:
        return await self._restore(Owned(retires).without(self.acceptance_files), {})

    async def with_base_tests(self, retires: Sequence[str]) -> Derived:
        """The candidate's code under the base's tests, with nothing that the candidate added to them."""
        config = await self.bench.config()
        files, scripts = await entry_points(config.checks, partial(self.bench.repo.read, self.bench.base))
        paths, frozen = Owned(retires).without(self.paths), set(self.acceptance_files)
        whole = [path for path in paths if path in frozen or self._kind(path, files)]
        if any(path.endswith(".go") for path in retires):
            # A Go package compiles as one, and a retired file's new version may need its new neighbours.
            whole = [path for path in whole if not (path in self.added and path.endswith(".go"))]
        return await self._restore(whole, await self._manifests(set(paths) - set(whole), scripts))

    async def as_planned(self, checks: Sequence[Check], retires: Sequence[str]) -> Derived:
        """The candidate, less whatever lanes did that could sway the acceptance checks but is not code."""
        paths = Owned([*retires, *self.acceptance.paths]).without(self.paths)
        if not paths:
            return Derived(self.commit, [])
        config = await self.bench.config()
        files, scripts = await entry_points(checks, partial(self.bench.repo.read, self.bench.base))
        frozen = set(self.acceptance_files)
        # A runner that is told which files to run loads no other test file.
        narrow = all(
            any(argument.partition("::")[0] in frozen for argument in check.command) for check in checks
        )
        # A project's first test settings have to come from somewhere, so they stand unless they load code.
        loaders = {
            path
            for path in paths
            if path.endswith((".ini", ".toml", ".cfg"))
            and loads_plugin(await self.bench.repo.read(self.commit, path))
        }
        # Python imports first from a test's own folder, or one above it, so a module there can stand in
        # for the real one.
        searched = tuple({self._test_root(path) for path in frozen})

        def sways(path: str) -> bool:
            kind, is_new = self._kind(path, files), path in self.added
            if kind == "case":
                return not narrow and (bool(frozen) or not is_new)
            if kind == "support" and path.endswith(".py") and path.startswith(searched):
                return True
            if kind == "config" and is_new:
                return bool(config.checks) or path in loaders
            # A script that acceptance runs may be the very thing that the goal changes.
            if kind == "config" and not kind_of(path) and not path.lower().endswith(("makefile", ".mk")):
                return False
            return kind == "hook" or (kind is not None and not is_new)

        whole = [path for path in paths if sways(path)]
        mixed = (set(paths) if config.checks else loaders) - set(whole)
        return await self._restore(whole, await self._manifests(mixed, scripts))

    async def without_code(self, needed: Sequence[str], owned: Sequence[str]) -> str | None:
        """The base with the candidate's test files alone, or None if the plan asks for nothing else.

        A test file that the plan gives a lane by name is the work itself, so it counts as code.
        """
        if owned and all(self._kind(path, ()) or self._is_test_folder(path) for path in owned):
            return None
        tests = {*needed, *(path for path in self.paths if self._kind(path, ()))}
        kept = sorted(tests.difference(map(posixpath.normpath, owned)).union(self.acceptance_files))
        return await self.bench.repo.overlay(self.bench.base, self.commit, kept, "Leave out the code")

    def _test_root(self, path: str) -> str:
        """The outermost test folder that holds `path`, or else its own."""
        folders = accumulate(f"{name}/" for name in posixpath.dirname(path).split("/"))
        return next(filter(self._is_test_folder, folders), f"{posixpath.dirname(path)}/")

    def _is_test_folder(self, folder: str) -> bool:
        return self._kind(posixpath.join(folder, "file"), ()) is not None

    def _kind(self, path: str, entry_files: Collection[str]) -> Kind | None:
        if path in self.plugin_manifests:
            return "hook"
        return kind_of(path, self.test_paths) or ("config" if path in entry_files else None)

    async def _manifests(self, paths: set[str], scripts: set[str]) -> dict[str, bytes]:
        repo, rewritten = self.bench.repo, {}
        for path in sorted(paths):
            if posixpath.basename(path) not in MIXED_FILES:
                continue
            ours, base = await repo.read(self.commit, path), await repo.read(self.bench.base, path)
            # A new package of a workspace has no earlier settings to go back to.
            if ours is None or (base is None and not path.endswith(("pyproject.toml", "setup.cfg"))):
                continue
            if (restored := with_test_settings(path, ours, base, scripts)) != ours:
                rewritten[path] = restored
        return rewritten

    async def _restore(self, paths: list[str], rewritten: dict[str, bytes]) -> Derived:
        commit = self.commit
        if paths:
            commit = await self.bench.repo.overlay(commit, self.bench.base, paths, "Restore the base's tests")
        if rewritten:
            commit = await self.bench.repo.with_files(commit, rewritten, "Restore the base's test settings")
        return Derived(commit, sorted([*paths, *rewritten]))
