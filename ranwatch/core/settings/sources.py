"""Reads settings from TOML files, `RANWATCH_*` variables and `--set key=value`, and explains mistakes."""

import os
import tomllib
from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import reduce
from pathlib import Path
from typing import Any

from pydantic import ValidationError, create_model
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsError

from ranwatch.core.errors import InputError
from ranwatch.core.settings import Settings

_PREFIX = "RANWATCH_"
Values = dict[str, Any]
Layer = tuple[str, Values]
"""How a message about the values begins, and the values."""


def parse_assignment(text: str) -> tuple[str, Any]:
    """The dotted key and the value of one `--set`."""
    key, equals, written = (part.strip() for part in text.partition("="))
    if not equals:
        raise InputError(f"--set {key}: expected key=value, such as clusters.count=10")
    if written.startswith("["):
        return key, [item.strip(" \"'") for item in written.strip("[]").split(",") if item.strip()]
    return key, written


def read_settings(
    files: Iterable[Path], given: Iterable[tuple[str, Any]], monitors_sections: Callable[[], Values]
) -> Settings:
    """Variables override `files`, and the values that are `given` by dotted key override both."""
    weaker = [(f"{path}: ", _read_file(path)) for path in files]
    stronger = [("", _nested(key, value)) for key, value in given]
    stated = {key for _, values in weaker + stronger for key in values}
    stated.update(name.split("_")[1].lower() for name in os.environ if name.upper().startswith(_PREFIX))
    # Loading the monitors takes a third of a second, which commands such as `import` can do without.
    sections = {} if stated <= {*Settings.model_fields, "broker"} else monitors_sections()
    model = create_model("Settings", __base__=Settings, __cls_kwargs__={"extra": "forbid"}, **sections)
    keys = _dotted_keys(model().model_dump())
    layers = [*weaker, *_read_variables(model, keys), *stronger]
    try:
        return model.model_validate(reduce(_merge, (values for _, values in layers)))
    except ValidationError as error:
        raise InputError(_explained(error, layers, keys)) from None


def _explained(error: ValidationError, layers: Sequence[Layer], keys: Sequence[str]) -> str:
    """Not the error's own text: that shows the values, and one may be a password."""
    problem = error.errors()[0]
    key = ".".join(map(str, problem["loc"]))
    cause = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "extra_forbidden":
        likely = [known for known in keys if known.endswith(f".{key}")] or get_close_matches(key, keys, 1)
        cause = "there is no such setting" + (f"; did you mean {' or '.join(likely)}?" if likely else "")
    elif problem["type"] == "model_type":
        cause = f"this is a section, with {', '.join(one for one in keys if one.startswith(f'{key}.'))}"
    sources = [source for source, values in layers if _sets(values, problem["loc"][:2])]
    return f"{sources[-1] if sources else ''}setting {key}: {cause}"


def _sets(values: Any, path: Sequence[int | str]) -> bool:
    return (
        not path or not isinstance(values, dict) or (path[0] in values and _sets(values[path[0]], path[1:]))
    )


def _dotted_keys(values: Values) -> list[str]:
    keys = []
    for name, value in values.items():
        keys += [f"{name}.{key}" for key in value] if isinstance(value, dict) else [name]
    return keys


def _read_file(path: Path) -> Values:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', error)}") from None


def _read_variables(model: type[Settings], keys: Sequence[str]) -> list[Layer]:
    """Both RANWATCH_CLUSTERS__COUNT and RANWATCH_CLUSTERS_COUNT mean `clusters.count`."""
    _refuse_mistyped_variables(keys)
    variables = type("Variables", (BaseSettings, model), {})
    try:
        single, double = (
            EnvSettingsSource(
                variables, env_prefix=_PREFIX, env_nested_delimiter=joint, env_nested_max_split=1
            )()
            for joint in ("_", "__")
        )
    except SettingsError as error:
        raise InputError(f"{_PREFIX}* variables: {error}") from None
    # Not every such name is meant for us: Kubernetes sets RANWATCH_CONSOLE_PORT for a service of that name.
    for name, section in single.items():
        if isinstance(section, dict):
            single[name] = {key: value for key, value in section.items() if f"{name}.{key}" in keys}
    return [(f"{_PREFIX}* variables: ", values) for values in (single, double)]


def _refuse_mistyped_variables(keys: Sequence[str]) -> None:
    proper = {key.upper().replace(".", "_"): _PREFIX + key.upper().replace(".", "__") for key in keys}
    for name in os.environ:
        spelt = name.removeprefix(_PREFIX).replace("__", "_").upper()
        unknown = name.startswith(_PREFIX) and spelt not in proper
        if unknown and (likely := get_close_matches(spelt, proper, 1, cutoff=0.8)):
            raise InputError(f"variable {name}: there is no such setting; did you mean {proper[likely[0]]}?")


def _nested(key: str, value: Any) -> Values:
    name, dot, rest = key.partition(".")
    return {name: _nested(rest, value) if dot else dict(value) if isinstance(value, Mapping) else value}


def _merge(weak: Values, strong: Values) -> Values:
    merged = dict(weak)
    for key, value in strong.items():
        both_sections = isinstance(value, dict) and isinstance(weak.get(key), dict)
        merged[key] = _merge(weak[key], value) if both_sections else value
    return merged
