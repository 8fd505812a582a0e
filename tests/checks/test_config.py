import json

import pytest

from graphlemon.checks.clean_run import expectations_met
from graphlemon.checks.config import load_config
from graphlemon.domain.errors import Refusal
from graphlemon.domain.project import Setup

CLEAN_RUN = {
    "shell": {"linux": ["sh", "-c"]},
    "environment": {"PORT": "9100"},
    "start": "exec python app.py",
    "observation_window_ms": 5000,
    "expectations": [{"name": "up", "must_appear": "^up$"}, {"name": "calm", "must_not_appear": "Traceback"}],
}
UNIT = 'name = "unit"\ncommand = ["pytest", "-q"]\n'
DJANGO = {"manage.py": "from django.core import management", "shop/test_cart.py": ""}
NPM = '{"scripts": {"test": "jest"}}'


async def load(files):
    async def read(path):
        return files[path].encode() if isinstance(files[path], str) else files[path]

    return await load_config(list(files), read)


def manifest(**sections):
    return {".laneward/project.json": json.dumps({"version": 1, **sections})}


@pytest.mark.parametrize(
    "files",
    [
        {"graphlemon.toml": f"[[checks]]\n{UNIT}"},
        {"graphlemon.toml": f"version = 1\n[[checks.lane]]\n{UNIT}"},
        {"graphlemon.toml": f"\ufeff[[checks]]\n{UNIT}".replace("\n", "\r\n")},
        manifest(note="ours", checks={"lane": [{"name": "unit", "command": ["pytest", "-q"]}]}),
    ],
)
async def test_every_form_loads_into_one_model(files):
    config = await load(files)
    assert [(check.name, check.command) for check in config.checks] == [("unit", ["pytest", "-q"])]
    assert (config.path, config.checks_source, config.setup.python) == (*files, "declared", True)


async def test_other_sections_load_and_expectations_are_held_to_the_output():
    migrate = [["make", "migrate"]]
    sections = {"reader": {"test_paths": ["qa"]}, "database": {"migrate": migrate}, "copy": [".env"]}
    config = await load(manifest(clean_run=CLEAN_RUN, **sections))
    assert (config.test_paths, config.database.migrate, config.setup.copied) == (["qa"], migrate, [".env"])
    assert expectations_met(config.clean_run, "boot\r\nup\r\nTraceback\n") == [
        {"name": "up", "kind": "must_appear", "pattern": "^up$", "seen": True, "met": True},
        {"name": "calm", "kind": "must_not_appear", "pattern": "Traceback", "seen": True, "met": False},
    ]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"graphlemon.toml": "setup = ["}, "not TOML"),
        ({"graphlemon.toml": "setup = []".encode("utf-16")}, "save it as UTF-8"),
        ({"graphlemon.toml": "#" * 1_000_001}, "larger than"),
        ({"graphlemon.toml": "[[check]]"}, "nearest is `checks`"),
        ({"graphlemon.toml": 'checks = "pytest"'}, "a `[[checks]]` table"),
        ({"graphlemon.toml": '[checks]\nname = "a"\ncommand = ["make"]'}, "a `[[checks]]` table"),
        ({"graphlemon.toml": 'setup = ["npm", "ci"]'}, "setup: give a list of commands"),
        ({"graphlemon.toml": '[[checks]]\nname = "a"\ncommand = "pytest -q"'}, '["pytest", "-q"]'),
        ({"graphlemon.toml": 'setup = [["npm ci"]]'}, "each word its own argument"),
        ({"graphlemon.toml": '[[checks]]\nname = "a"\ncommand = []'}, "0.command: a command starts"),
        ({"graphlemon.toml": f"[[checks]]\n{UNIT}" * 2}, "'unit' is used 2 times"),
        ({"graphlemon.toml": 'copy = ["../.env"]'}, "not inside the repository"),
        ({".laneward/project.json": "{}"}, 'add "version": 1'),
        ({".laneward/project.json": "[]"}, "expected a table"),
        (manifest(version=2), "version: must be 1"),
        (manifest(clean_run=CLEAN_RUN | {"environment": {"DATABASE_URL": "x"}}), "remove DATABASE_URL"),
        (manifest(clean_run=CLEAN_RUN | {"observation_window_ms": 0}), "observation_window_ms"),
        (manifest(clean_run=CLEAN_RUN | {"expectations": [{"name": "a"}]}), "exactly one"),
        (manifest(clean_run=CLEAN_RUN | {"expectations": [{"name": "a", "must_appear": "("}]}), "regular"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_file_is_refused_with_its_name_and_the_fix(files, words):
    with pytest.raises(Refusal) as refusal:
        await load(files)
    assert refusal.value.code == "INVALID_CONFIG"
    assert refusal.value.message.startswith(*files)
    assert words in refusal.value.message


@pytest.mark.parametrize(
    ("files", "commands", "setup"),
    [
        ({"README.md": "", "docs/conf.py": "", "docs/requirements.txt": ""}, [], Setup()),
        ({"app.py": ""}, [], Setup(python=True)),
        ({"tests/test_a.py": ""}, ["python -m pytest -q"], Setup(python=True)),
        ({"tests.py": ""}, ["python -m pytest -q -o python_files=test*.py"], Setup(python=True)),
        (DJANGO, ["python manage.py test --noinput"], Setup(python=True)),
        (DJANGO | {"requirements/dev.txt": "pytest-django"}, ["python -m pytest -q"], Setup(python=True)),
        ({"package.json": NPM, "tools/release.py": ""}, ["npm test"], Setup(node=True)),
        ({"package.json": NPM, "pnpm-lock.yaml": ""}, ["pnpm test"], Setup(node=True)),
        ({"package.json": NPM, "yarn.lock": ""}, ["yarn test"], Setup(node=True)),
        ({"package.json": NPM, "bun.lock": ""}, ["bun run test"], Setup(node=True)),
        ({"package.json": NPM.replace("jest", "echo no test specified")}, [], Setup(node=True)),
        ({"Cargo.toml": "[workspace]"}, ["cargo test --workspace"], Setup()),
        ({"go.mod": "", "Makefile": "test:", "testdata/test_a.py": ""}, ["go test ./..."], Setup()),
        ({"Makefile": "test := 1\nlint check: all\n"}, ["make check"], Setup()),
        ({"graphlemon.toml": '[[checks]]\nname = "a"\ncommand = ["true"]', "a.py": ""}, ["true"], Setup()),
        ({"graphlemon.toml": "checks = []\nsetup = []", "test_a.py": ""}, [], Setup()),
        ({"graphlemon.toml": "setup = []", "package.json": NPM}, ["npm test"], Setup()),
    ],
)
async def test_what_is_not_declared_is_inferred(files, commands, setup):
    config = await load(files)
    assert [" ".join(check.command) for check in config.checks] == commands
    assert config.setup == setup
