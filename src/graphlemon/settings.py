"""`config.toml` in the home. Every key is optional, and `GRAPHLEMON_<KEY>` overrides it."""

import shutil
import tomllib
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict, SettingsError

from graphlemon.domain.errors import Refusal, Unavailable
from graphlemon.domain.roles import TIER_OF_LANE_MODEL, Role, Tier
from graphlemon.domain.values import explain
from graphlemon.home import Home, expand

AgentKind = Literal["claude", "codex", "acp", "command"]
PRESETS: tuple[AgentKind, ...] = ("claude", "codex")
UserPath = Annotated[Path, AfterValidator(expand)]
Condition = Literal[
    "approval_required",
    "lane_failed",
    "plan_ready_for_review",
    "findings_to_adjudicate",
    "task_blocked",
    "task_done",
]

NO_AGENT = (
    "No coding agent is installed. Install Claude Code (`npm install -g @anthropic-ai/claude-code`) or Codex "
    "(`npm install -g @openai/codex`) and log in, or name any program under [agents] in config.toml. "
    "`graphlemon demo` needs none."
)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid")


class AgentSettings(Section):
    kind: AgentKind = "command"
    command: list[str] = Field(min_length=1)
    bin: str | None = None  # The value of {bin}.
    read_command: list[str] | None = None  # For steps that may write nothing.
    models: dict[Tier, str] = {}
    env: dict[str, str] = {}
    pass_env: list[str] = []
    state: list[UserPath] = []  # Its own conversation and login state, which it may write.

    @field_validator("models", mode="before")
    @classmethod
    def _either_tier_name(cls, models: object) -> object:
        if isinstance(models, dict):
            return {TIER_OF_LANE_MODEL.get(tier, tier): model for tier, model in models.items()}
        return models


class SandboxSettings(Section):
    enabled: bool = True
    writable: list[UserPath] = []
    readable: list[UserPath] = []
    hidden: list[UserPath] = []

    @field_validator("writable", "readable", "hidden")
    @classmethod
    def _full_paths(cls, paths: list[Path]) -> list[Path]:
        for path in paths:
            if not path.is_absolute():  # It would start at whichever folder the hub was started in.
                raise ValueError(f"{str(path)!r} must begin with / or ~/")
        return paths


class NotifySettings(Section):
    on: list[Condition] = ["approval_required", "lane_failed", "task_blocked"]
    desktop: bool = True
    urls: list[str] = []


class TemporalSettings(Section):
    address: str | None = None
    namespace: str = "default"
    task_queue: str = "graphlemon"
    tls: bool = False
    api_key: str | None = None
    heartbeat_seconds: PositiveFloat = 15


class SupervisorSettings(Section):
    health_check_seconds: PositiveFloat = 30
    canary_seconds: PositiveFloat = 120
    watch_verdicts: PositiveInt = 30
    watch_seconds: PositiveFloat = 24 * 3600
    rate_deviation: float = Field(0.3, gt=0, le=1)
    rate_p_value: float = Field(0.01, gt=0, le=1)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="GRAPHLEMON_", env_nested_delimiter="__", extra="forbid")

    agent: str | None = None
    roles: dict[Role, str] = {}
    agents: dict[str, AgentSettings] = {}
    port: int = Field(8787, ge=0, le=65535)
    allowed_hosts: list[str] = []
    max_active_lanes: PositiveInt = 3
    max_active_agents: PositiveInt = 64
    agent_timeout_seconds: PositiveFloat = 3600
    idle_timeout_seconds: PositiveFloat = 900
    check_timeout_seconds: PositiveFloat = 600
    setup_timeout_seconds: PositiveFloat = 1800
    log_limit_mb: PositiveFloat = 256
    idle_worktrees: PositiveInt = 8
    pass_env: list[str] = []
    reader_model: Literal["fast", "balanced", "deep"] = "balanced"
    clean_run_shell: str | None = None
    lane_repo: UserPath | None = None
    lane_worktree_root: UserPath | None = None
    database_url: str | None = None
    supervised_checkout: UserPath | None = None
    sandbox: SandboxSettings = SandboxSettings()
    notify: NotifySettings = NotifySettings()
    temporal: TemporalSettings = TemporalSettings()
    supervisor: SupervisorSettings = SupervisorSettings()

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings

    @field_validator("agents", mode="before")
    @classmethod
    def _presets_fill_in(cls, agents: object) -> object:
        if not isinstance(agents, dict):
            return agents
        filled = dict(agents)
        for name, agent in agents.items():
            if isinstance(agent, dict) and (kind := agent.get("kind", name)) in PRESETS:
                filled[name] = {"kind": kind, "command": [kind], **agent}
        return filled

    @model_validator(mode="after")
    def _agents_exist(self) -> Self:
        for name in filter(None, [self.agent, *self.roles.values()]):
            if name not in self.agents and name not in PRESETS:
                raise ValueError(f"agent {name!r} is not claude or codex, and has no [agents.{name}] section")
        return self

    def agent_for(self, role: Role) -> str:
        name = self.roles.get(role) or self.agent
        if not name and len(self.agents) == 1:
            name = next(iter(self.agents))
        name = name or next((preset for preset in PRESETS if shutil.which(preset)), None)
        if not name:
            raise Unavailable(NO_AGENT, code="NO_AGENT")
        return name

    def agent_named(self, name: str) -> AgentSettings:
        if name in self.agents:
            return self.agents[name]
        for preset in PRESETS:
            if name == preset:
                return AgentSettings(kind=preset, command=[preset])
        raise Unavailable(f"This machine's config.toml has no [agents.{name}] section.", code="NO_AGENT")


def load_settings(home: Home) -> Settings:
    try:
        text = home.config.read_text(encoding="utf-8-sig") if home.config.exists() else ""
        return Settings(**tomllib.loads(text))
    except ValidationError as error:
        cause = "; ".join([explain(error), *_hints(error)])
    except UnicodeDecodeError:
        cause = "it is not UTF-8 text; save it as UTF-8"
    except (OSError, tomllib.TOMLDecodeError, SettingsError, Refusal) as error:
        cause = str(error)
    raise Refusal(f"Bad setting in {home.config} or a GRAPHLEMON_* variable: {cause}", code="INVALID_CONFIG")


def _hints(error: ValidationError) -> Iterator[str]:
    for *section, key in (each["loc"] for each in error.errors()[:10] if each["type"] == "extra_forbidden"):
        if section and key in Settings.model_fields:
            yield f"`{key}` belongs above the file's first [section]"
        elif not section and (close := get_close_matches(str(key), Settings.model_fields, 1)):
            yield f"`{key}` may mean `{close[0]}`"
