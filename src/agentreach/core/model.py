"""The base class and field types of everything that users write in reach.yaml, and the wording of their mistakes."""

import difflib
import errno
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    InstanceOf,
    PlainSerializer,
    ValidationError,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import PydanticCustomError

from agentreach.core.clock import DAY, HOUR, MINUTE
from agentreach.core.errors import ConfigError
from agentreach.core.patterns import UserPattern

Location = tuple[str | int, ...]


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """Returns the choice that is spelled most like `word`, or None if no choice is close."""
    return next(iter(difflib.get_close_matches(word, list(choices), n=1)), None)


def suggest(word: str, choices: Iterable[str]) -> str:
    """Returns a sentence that names the choice nearest to `word`, or else lists the choices."""
    known = sorted(choices)
    if match := nearest(word, known):
        return f"Did you mean '{match}'?"
    return f"Choose from: {', '.join(known[:30])}." if known else "None is defined."


def mistake(message: str, *where: str | int) -> PydanticCustomError:
    """Returns an error for a validator to raise. `where` leads from the value being validated to the key at fault."""
    return PydanticCustomError("mistake", "{message}", {"message": message, "where": where})


def mistakes(error: ValidationError) -> list[tuple[Location, str]]:
    """Returns the location and message of each fault in a validation error."""
    found = []
    for item in error.errors(include_url=False, include_input=False):
        message = "this key is required" if item["type"] == "missing" else item["msg"].removeprefix("Value error, ")
        found.append(((*item["loc"], *item.get("ctx", {}).get("where", ())), message))
    return found


class Model(BaseModel):
    """The base of all settings. They are frozen, and an unknown key is refused with the nearest known key."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", use_attribute_docstrings=True, coerce_numbers_to_str=True, defer_build=True
    )

    shorthand: ClassVar[str | None] = None
    """The key that a bare value stands for, as `retry: 2` does for `retry: {times: 2}`."""

    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        schema = handler(core_schema)
        if cls.shorthand and "anyOf" not in (definition := handler.resolve_ref_schema(schema)):
            whole = dict(definition)
            definition.clear()
            definition["anyOf"] = [whole["properties"][cls.shorthand], whole]
        return schema

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if given is None:
            return {}
        if not isinstance(given, dict):
            return {cls.shorthand: given} if cls.shorthand and not isinstance(given, cls) else given
        fields = {field.alias or name: field for name, field in cls.model_fields.items()}
        for key in given:
            if key not in fields and cls.model_config["extra"] == "forbid":
                raise mistake(f"unknown key '{key}'. {suggest(str(key), fields)}", key)
        # In YAML, a section whose entries are all commented out is null, and means the same as an absent one.
        return {key: value for key, value in given.items() if value is not None or key not in fields}


def local_path(base: Path, written: str | Path) -> Path:
    """Resolves a path against `base`. The file may be missing, but a name that no file can have raises ConfigError."""
    path = base / os.path.expanduser(written)  # noqa: PTH111 (Path's own raises for an unknown user)
    try:
        path.stat()
    except ValueError:
        raise ConfigError("a path cannot hold a NUL character or half of a surrogate pair") from None
    except OSError as error:
        if error.errno in (errno.ENAMETOOLONG, errno.ELOOP):
            raise ConfigError(f"{str(written)[:200]}: {error.strerror}") from None
    return path


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    try:
        return local_path((info.context or {}).get("base", Path()), path)
    except ConfigError as error:
        raise mistake(str(error)) from None


LocalPath = Annotated[Path, AfterValidator(_beside_config)]
"""A path, taken relative to the config file."""

Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]

WINDOWS = {"second": 1.0, "minute": MINUTE, "hour": HOUR, "day": DAY}
_RATE = rf"^\s*([1-9]\d{{0,8}})\s*/\s*({'|'.join(WINDOWS)})s?\s*$"


class Window(NamedTuple):
    """A rate limit, as a number of calls in each second, minute, hour or day."""

    calls: int
    unit: str

    @property
    def seconds(self) -> float:
        return WINDOWS[self.unit]

    def __str__(self) -> str:
        return f"{self.calls}/{self.unit}"


def _window(given: object) -> Window:
    match = re.match(_RATE, str(given).lower())
    if not match:
        raise mistake(f"'{given}' is not a rate. Write one like 20/minute, per second, minute, hour or day.")
    return Window(int(match[1]), match[2])


Rate = Annotated[
    Window, BeforeValidator(_window), PlainSerializer(str), WithJsonSchema({"type": "string", "pattern": _RATE})
]


def compiled(given: Any, *where: str | int) -> Any:
    """Compiles a user's regular expression. A value that is not text is left for the field's own type to judge."""
    try:
        return UserPattern(given) if isinstance(given, str) else given
    except (re.error, OverflowError, RecursionError) as error:
        raise mistake(f"not a regular expression: {error}", *where) from None


def _pattern(given: Any) -> UserPattern:
    if isinstance(given, re.Pattern):
        flags = "".join(letter for letter in "aimsx" if given.flags & re.RegexFlag[letter.upper()])
        given = f"(?{flags}){given.pattern}" if flags else given.pattern
    pattern = compiled(given)
    if not isinstance(pattern, UserPattern):
        raise mistake("write a regular expression as text")
    return pattern


Pattern = Annotated[
    InstanceOf[UserPattern],
    BeforeValidator(_pattern),
    PlainSerializer(lambda given: given.pattern),
    WithJsonSchema({"format": "regex", "type": "string"}),
]
