"""A tool is a function: its docstring describes it, and its signature gives the schema of its arguments."""

import inspect
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Annotated, Any, Literal

from mcp import types
from mcp.shared.exceptions import MCPError
from pydantic import BaseModel, Field, ValidationError, create_model

from graphlemon.domain.errors import Refusal
from graphlemon.domain.values import Json, explain

Effect = Literal["reads", "writes", "destructive"]
Answer = tuple[str, Any]  # One sentence, and the payload.
Function = Callable[..., Awaitable[Answer]]

LONGEST_WAIT = 300
Wait = Annotated[int, Field(ge=0, le=LONGEST_WAIT)]


class Tool:
    def __init__(self, function: Function, effect: Effect) -> None:
        self.name = function.__name__
        self.function = function
        self.effect = effect

    @cached_property
    def _model(self) -> type[BaseModel]:
        _session, *parameters = inspect.signature(self.function).parameters.values()
        fields: Any = {
            each.name: (each.annotation, ... if each.default is each.empty else each.default)
            for each in parameters
        }
        return create_model(self.name, **fields)

    def described(self) -> types.Tool:
        text = " ".join((self.function.__doc__ or "").split())
        destructive = self.effect == "destructive"
        return types.Tool(
            name=self.name,
            description=f"DESTRUCTIVE: ask the human first. {text}" if destructive else text,
            input_schema=self._model.model_json_schema(),
            annotations=types.ToolAnnotations(
                read_only_hint=self.effect == "reads", destructive_hint=destructive, open_world_hint=False
            ),
        )

    def arguments(self, given: Json) -> Json:
        given = {name: value for name, value in given.items() if value is not None}
        for name, field in self._model.model_fields.items():
            value = given.get(name, "")
            if field.is_required() and (value == [] or (isinstance(value, str) and not value.strip())):
                raise MCPError(types.INVALID_PARAMS, f"Missing required field: {name}")
        try:
            return dict(self._model.model_validate(given))
        except ValidationError as error:
            raise Refusal(f"Bad arguments: {explain(error)}.") from None


class Tools(list[Tool]):
    def add(self, effect: Effect) -> Callable[[Function], Function]:
        def register(function: Function) -> Function:
            self.append(Tool(function, effect))
            return function

        return register
