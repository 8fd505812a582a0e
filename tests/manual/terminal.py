"""A reader's terminal: one shell, into which the manual's blocks are typed in order.

- A `file=~/...` block is saved there.
- A `sh` block is run, and must succeed.
- In a `console` block, each `$ ` command must print what is shown, and succeed unless `echo $?` is next.
  Indented lines continue a command. One whose comment starts with "Once" looks at work that goes on in the
  background, so it is repeated until it prints that.

In shown output, `...` stands for anything, and times and spacing may differ. A made-up id stands for
whichever one is printed in its place, from there on.
"""

import re
import subprocess
import time
from pathlib import Path

ID = r"\b(?=[a-z]*\d)(?=\d*[a-z])[0-9a-z]{8,}\b"
COMMAND = re.compile(r"^\$ (.*(?:\n {4}.*)*)\n", re.M)
PARTS = re.compile(
    rf"(?P<lines>^\.\.\.\n)|(?P<words>\.\.\.)|(?P<time>\d+\.\ds|\d{{4}}-\d\d-\d\d \d\d:\d\d)|(?P<id>{ID})"
    r"|(?P<space> +)|.|\n",
    re.M,
)
PATTERNS = {"lines": r"(?:.*\n)*?", "words": ".*", "time": r"(?:[\dm. ]+s|[\d-]+ [\d:]+)", "space": " +"}
PATIENCE = 60


def ids_in(shown, printed, known):
    """The real id for each new made-up one, or None if what was printed is not what is shown."""
    ids = []

    def pattern(part):
        if part.lastgroup != "id" or part[0] in known:
            return PATTERNS.get(part.lastgroup) or re.escape(part[0])
        if part[0] in ids:
            return f"(?P=_{part[0]})"
        ids.append(part[0])
        return f"(?P<_{part[0]}>[0-9a-z]{{{len(part[0])}}})"

    found = re.fullmatch(PARTS.sub(pattern, shown), printed)
    return found and {name: found[f"_{name}"] for name in ids}


class Terminal:
    def __init__(self, folder, environ, stand_ins):
        """`stand_ins` gives the test's own value for the manual's home folder, port and the like."""
        self._stand_ins = dict(stand_ins)
        self._home = Path(environ["HOME"])
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self._shell = subprocess.Popen(
            ["bash", "-o", "pipefail"], cwd=folder, env=environ, text=True, **pipes
        )

    def close(self):
        self._shell.kill()
        self._shell.wait()

    def follow(self, block):
        if block.file:
            self._save(block)
        elif block.language == "sh":
            printed, status = self._enter(f"set -e\n{block.text}set +e")
            assert status == 0, f"{block} failed:\n{printed}"
        else:
            before, *parts = COMMAND.split(block.text)
            assert not before, f"{block} does not start with a command."
            commands, outputs = parts[::2], parts[1::2]
            for command, shown, following in zip(commands, outputs, [*commands[1:], ""], strict=True):
                self._compare(block, command, shown, may_fail=following == "echo $?")

    def _save(self, block):
        file = self._home / block.file.removeprefix("~/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(self._real(block.text))

    def _compare(self, block, command, shown, may_fail):
        deadline = time.monotonic() + (PATIENCE if "# Once" in command else 0)
        while True:
            printed, status = self._enter(command)
            if (ids := ids_in(shown, printed, self._stand_ins)) is not None:
                break
            assert time.monotonic() < deadline, f"{block}: `{command}` printed:\n{printed}\nNot:\n{shown}"
            time.sleep(0.2)
        assert status == 0 or may_fail, f"{block}: `{command}` exited {status}."
        self._stand_ins |= ids
        print(f"$ {command}\n{printed}")

    def _enter(self, command):
        """What it printed, in the manual's terms, and its status, which the shell keeps for `echo $?`."""
        self._shell.stdin.write(
            f"{{ {self._real(command)}\n}} </dev/null\nstatus=$?; printf '\\0%s\\n' $status; (exit $status)\n"
        )
        self._shell.stdin.flush()
        printed = ""
        for line in self._shell.stdout:
            printed += line
            if "\0" in line:
                break
        printed, _, status = printed.partition("\0")
        for shown, real in self._stand_ins.items():
            printed = printed.replace(real, shown)
        return printed.removesuffix("\n") + "\n" if printed else "", int(status or self._shell.wait())

    def _real(self, text):
        for shown, real in self._stand_ins.items():
            text = text.replace(shown, real)
        return text
