import pytest
from support.scripts import plan

from graphlemon.domain.plans import Plan

WRITTEN = ["accept/hello.sh"]


def accepting(path=WRITTEN[0], command=("sh", WRITTEN[0])):
    return {"acceptance": {"paths": [path], "checks": [{"name": "greets", "command": command}]}}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"retires": [""]}, "must name a test or a file"),  # As a path, it would retire every test.
        (accepting(command=[""]), "must begin with a program"),
        (accepting(command=["sh", "a\0"]), "no NUL"),
        (accepting("accept/*.py"), "does not exist"),
        (accepting("."), "All that lane hello owns"),
    ],
)
def test_an_unusable_plan_is_told_why(fields, words):
    (fault,) = Plan(**plan("hello", **fields)["answer"]).faults(WRITTEN)
    assert words in fault
