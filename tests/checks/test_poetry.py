import pytest

from graphlemon.checks.poetry import pins, requirements


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("*", ["a"]),
        ("1.2", ["a==1.2"]),
        ("^1.2.3", ["a>=1.2.3,<2"]),
        ("^0.2.3", ["a>=0.2.3,<0.3"]),
        ("^0.0", ["a>=0.0,<0.1"]),
        ("~1.2.3", ["a>=1.2.3,<1.3"]),
        ("~1", ["a>=1,<2"]),
        (">= 1, < 2.0b1", ["a>=1,<2.0b1"]),
        ("^1 || ^2", ["a"]),
        ({"version": "1.*", "extras": ["x"], "python": "<3.11"}, ["a[x]==1.* ; python_version < '3.11'"]),
        ([{"version": "1", "platform": "linux"}], ["a==1 ; sys_platform == 'linux'"]),
        ({"path": "libs/a"}, ["./libs/a"]),  # By name, it would be some stranger's package.
        ({"git": "git@host.test:a.git", "tag": "v1"}, ["a @ git+ssh://git@host.test/a.git@v1"]),
        ({"version": "1", "optional": True}, []),
    ],
)
def test_dependencies_become_requirements(given, expected):
    assert requirements({"python": "^3.9", "a": given}) == expected


def test_a_lock_pins_what_comes_from_an_index_until_the_manifest_moves_on():
    packages = [{"name": name, "version": version} for name, version in ("A1", "b1", "b2")]
    lock = {"package": [*packages, {"name": "c", "version": "1", "source": {"type": "git"}}]}
    assert pins(lock, ["a (>=1)", "b>=2", "new", "./path"]) == ["a==1"]
    assert pins(lock, ["a>=2"]) == []
