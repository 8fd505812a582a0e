"""The environment that a child gets: an allow-list of the hub's, with caches and a port of its own."""

import os
import socket
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path

from graphlemon.home import Home

ALLOWED = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TZ", "LANG", "LANGUAGE", "LC_*", "CI"),
    *("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CONFIG_DIRS", "XDG_DATA_DIRS"),
    # Proxies and certificates.
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "SSL_CERT_*", "*_CA_BUNDLE"),
    *("GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "NODE_EXTRA_CA_CERTS", "NIX_SSL_CERT_FILE", "CARGO_HTTP_*"),
    # Package indexes.
    *("PIP_*", "UV_INDEX*", "UV_*_INDEX*", "UV_FIND_LINKS", "UV_NATIVE_TLS", "UV_SYSTEM_CERTS", "UV_OFFLINE"),
    *("NPM_CONFIG_*", "YARN_*REGISTRY*", "COREPACK_*", "CARGO_REGISTRIES_*_INDEX", "CARGO_NET_*"),
    *("GOPROXY", "GOPRIVATE", "GONOPROXY", "GOSUMDB", "GONOSUMDB", "GOFLAGS", "GOTOOLCHAIN"),
    # Toolchains.
    *("PYENV_*", "RUSTUP_*", "NVM_*", "VOLTA_HOME", "ASDF_*", "MISE_*", "GOROOT", "JAVA_HOME", "SDKROOT"),
    *("CC", "CXX", "CFLAGS", "CXXFLAGS", "LDFLAGS", "PKG_CONFIG_PATH", "LD_LIBRARY_PATH", "DEVELOPER_DIR"),
)
# No pattern in `pass_env`, not even "*", passes the hub's own settings, a provider's key or git's state.
ONLY_BY_NAME = ("GRAPHLEMON_", "ANTHROPIC_", "CLAUDE_", "OPENAI_", "CODEX_", "GIT_")
# Caches are graphlemon's own, so that an agent cannot poison the user's builds through a shared one.
CACHES = {
    "XDG_CACHE_HOME": "xdg",
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "npm_config_cache": "npm",
    "npm_config_store_dir": "pnpm",
    "pnpm_config_store_dir": "pnpm",  # Its name in newer versions.
    "YARN_CACHE_FOLDER": "yarn",
    "YARN_GLOBAL_FOLDER": "yarn-global",
    "BUN_INSTALL_CACHE_DIR": "bun",
    "COREPACK_HOME": "corepack",
    "CARGO_HOME": "cargo",
    "GOCACHE": "go-build",
    "GOPATH": "go",
}
_recent_ports: deque[int] = deque(maxlen=1024)


def cache_root(home: Home, kind: str) -> Path:
    """One for agents' worktrees and one for checks, so that neither feeds the other."""
    root = home.root / "caches" / kind
    if not root.exists():
        (root / "cargo").mkdir(parents=True, exist_ok=True)
        theirs = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
        for name in ("config.toml", "config"):
            if (theirs / name).is_file():
                with suppress(FileExistsError):
                    (root / "cargo" / name).symlink_to(theirs / name)
    return root


def for_child(
    pass_env: Sequence[str], worktree: Path, caches: Path, temporary: Path, first: Sequence[Path]
) -> dict[str, str]:
    patterns = tuple(pass_env)
    env = {name: os.environ[name] for name in os.environ if _passes(name, patterns)}
    env["PATH"] = os.pathsep.join([*map(str, first), *os.get_exec_path()])
    env |= {name: f"{caches}/{folder}" for name, folder in CACHES.items()}
    if (worktree / "package-lock.json").exists():
        del env["npm_config_store_dir"]  # It is pnpm's, and npm warns of it at every command.
    return env | {
        "TMPDIR": str(temporary),
        "XDG_RUNTIME_DIR": str(temporary),  # pnpm would otherwise keep its locks in /tmp.
        "PORT": str(_free_port()),
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_OPTIONAL_LOCKS": "0",
        "UV_LINK_MODE": "copy",
        "npm_config_update_notifier": "false",
    }


def importing_from(worktree: Path, env: Mapping[str, str]) -> dict[str, str]:
    """Put the worktree ahead of an editable install of the user's checkout in whichever Python runs."""
    source = worktree / "src"
    is_python = any((worktree / name).exists() for name in ("pyproject.toml", "setup.py", "setup.cfg"))
    roots = (
        [source if source.is_dir() and not (source / "__init__.py").exists() else worktree]
        if is_python
        else []
    )
    paths = [*filter(None, [env.get("PYTHONPATH")]), *map(str, roots)]
    return {"PYTHONPATH": os.pathsep.join(paths)} if paths else {}


@lru_cache(maxsize=4096)
def _passes(name: str, pass_env: tuple[str, ...]) -> bool:
    if name.upper() in map(str.upper, CACHES):  # npm reads its variables in either case.
        return False
    if name.startswith(ONLY_BY_NAME):
        return name in pass_env or name in ALLOWED
    allowed = any(fnmatchcase(name.upper(), each) for each in ALLOWED)
    return allowed or any(fnmatchcase(name, each) for each in pass_env)


def _free_port() -> int:
    """The kernel may offer one port twice, since the first child has yet to listen on it."""
    for _ in range(100):
        with socket.socket() as listener:
            listener.bind(("127.0.0.1", 0))
            port = int(listener.getsockname()[1])
        if port not in _recent_ports:
            break
    _recent_ports.append(port)
    return port
