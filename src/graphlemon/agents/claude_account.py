"""The user's own Claude Code set-up: where it is kept, and how it pays."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from graphlemon.agents.launching import own_environment, user_home
from graphlemon.domain.values import Json
from graphlemon.settings import AgentSettings

Billing = Literal["subscription", "api_key", "cloud", "unknown"]

# Settings only. Other CLAUDE_CODE_* variables tie a child to the Claude Code session that started the hub.
FAMILIES = (
    "API_KEY_HELPER ATTRIBUTION AUTO_MODE CERT CLIENT DISABLE EFFORT ENABLE EXTRA MAX OAUTH PROXY SKIP USE"
)
VARIABLES = (
    "ANTHROPIC_*",
    "CLAUDE_CONFIG_DIR",
    *(f"CLAUDE_CODE_{family}_*" for family in FAMILIES.split()),
    "API_TIMEOUT_MS",
    "BASH_*_TIMEOUT_MS",
    "DISABLE_*_REPORTING",
    "DISABLE_PROMPT_CACHING*",
    "DISABLE_TELEMETRY",
    "MAX_THINKING_TOKENS",
)
# By the variable that selects it: a cloud's name, its variables and its folder of credentials.
CLOUDS: dict[str, tuple[str, tuple[str, ...], str]] = {
    "CLAUDE_CODE_USE_BEDROCK": ("Amazon Bedrock", ("AWS_*",), ".aws"),
    "CLAUDE_CODE_USE_VERTEX": (
        "Google Vertex AI",
        ("CLOUD_ML_REGION", "CLOUDSDK_*", "GCLOUD_PROJECT", "GOOGLE_*", "VERTEX_REGION_*"),
        ".config/gcloud",
    ),
    "CLAUDE_CODE_USE_FOUNDRY": ("Microsoft Foundry", ("AZURE_*",), ".azure"),
}
CREDENTIAL_FILES = ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "GOOGLE_APPLICATION_CREDENTIALS")
KEYS = ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY")


class Account:
    def __init__(self, agent: AgentSettings, environ: Mapping[str, str]) -> None:
        own = own_environment(agent, environ, *VARIABLES)
        self.home = user_home({**environ, **own})
        self.folder = Path(own.get("CLAUDE_CONFIG_DIR") or self.home / ".claude")
        self.settings = _read(self.folder / "settings.json")
        in_settings = self.settings.get("env")
        self.in_force: Json = own | (in_settings if isinstance(in_settings, dict) else {})
        chosen = [cloud for flag, cloud in CLOUDS.items() if _is_on(self.in_force.get(flag))]
        self.cloud, variables, store = chosen[0] if chosen else ("", (), "")
        self.env = own | own_environment(agent, environ, *variables)
        self._configured = agent.env
        self.readable = [self.folder, self.home / ".claude.json"]
        if store:
            self.readable += [
                self.home / store,
                *(Path(self.env[n]) for n in CREDENTIAL_FILES if n in self.env),
            ]

    @property
    def key(self) -> str | None:
        """The name of the setting that makes calls cost API credit."""
        named = next((name for name in KEYS if self.in_force.get(name)), None)
        return named or ("apiKeyHelper" if self.settings.get("apiKeyHelper") else None)

    @property
    def uses_stored_login(self) -> bool:
        return not (self.cloud or self.key or self.in_force.get("CLAUDE_CODE_OAUTH_TOKEN"))

    def billing(self) -> tuple[Billing, str]:
        if self.cloud:
            return "cloud", f"Claude Code bills your {self.cloud} account, per token."
        if self.key:
            return "api_key", (
                f"Claude Code bills per token, because {self.key} is set; "
                f"to use a subscription, {self._how_to_drop(self.key)}."
            )
        if not self.uses_stored_login:
            return "subscription", "Claude Code uses the subscription behind CLAUDE_CODE_OAUTH_TOKEN."
        return "unknown", "Claude Code uses the account you logged in with; no API key is set."

    def _how_to_drop(self, key: str) -> str:
        if key not in self.env:
            return f"remove it from {self.folder / 'settings.json'}"
        return "remove it from config.toml" if key in self._configured else "unset it and restart the hub"


def _is_on(value: object) -> bool:
    return str(value).lower() in ("1", "true", "yes", "on")


def _read(path: Path) -> Json:
    try:
        settings = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}  # Claude Code ignores such a file too.
    return settings if isinstance(settings, dict) else {}
