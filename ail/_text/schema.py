"""Turns the types that users bring into a JSON schema, and JSON data into those types."""

import dataclasses
import enum
import functools
import inspect
import json
import operator
import sys
import types
import typing
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from typing import Annotated, Any, Generic, TypeVar

from ail._data.errors import ConfigError, UnreadableError
from ail._data.messages import JSONSchema
from ail._data.record import Record
from ail._data.wording import say
from ail._text.conform import MemberName, Source, conform, resolve

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Sorted(Generic[T]):
    """What `ail.sorted` returns."""

    item: Any


@typing.overload
def sorted_by_model(item: type[T], /) -> Sorted[T]: ...
@typing.overload
def sorted_by_model(item: object, /) -> Sorted[Any]: ...
def sorted_by_model(item: object, /) -> Sorted[Any]:
    """A `type` for `extract`: a list of `item`, in the order that the hint describes."""
    return Sorted(item)


def invalid(problems: list[Any]) -> UnreadableError:
    """The reason to give a model for pydantic's errors."""
    reasons = (f"{'.'.join(map(str, p['loc'])) or 'value'}: {p['msg']}" for p in problems[:5])
    return UnreadableError("why_invalid", problems="; ".join(reasons))


def _as_data(text: str, context: object) -> Any:
    return json.loads(text)


class OutputSchema:
    """A type that a model is asked for: its schema, and how to build a value of it."""

    def __init__(self, schema: JSONSchema, validate: Callable[..., Any] = _as_data) -> None:
        self.schema = schema
        self.is_wrapped = resolve(schema, schema).get("type") != "object"
        self.validate = validate  # takes JSON text, and `context=`
        self.sift: Callable[[Any], Any] | None = None  # may refuse or change the data first

    def build(self, data: Any, source: Source | None = None) -> Any:
        """A value from parsed JSON. Raises UnreadableError with the reason if it does not fit."""
        source = source or Source()
        return self.validated(self.fitted(data, source), source.document)

    def fitted(self, data: Any, source: Source) -> Any:
        data = conform(data, self.schema, self.schema, source, say("whole_value"))
        return self.sift(data) if self.sift else data

    def validated(self, data: Any, document: str) -> Any:
        from pydantic_core import ValidationError

        try:
            return self.validate(json.dumps(data), context={"source": document})
        except ValidationError as error:
            raise invalid(error.errors(include_url=False, include_input=False)) from None

    @functools.cached_property
    def has_quotes(self) -> bool:
        return '"quoted": true' in self.text

    @functools.cached_property
    def has_lists(self) -> bool:
        return '"type": "array"' in self.text

    @functools.cached_property
    def text(self) -> str:
        return json.dumps(self.schema, ensure_ascii=False)

    @functools.cached_property
    def as_data(self) -> "OutputSchema":
        """The same schema, whose values are left as JSON data."""
        return OutputSchema(self.schema)

    @functools.cached_property
    def as_object(self) -> JSONSchema:
        """The schema with an object at its root, as structured-output features require."""
        return self.rooted(self.is_wrapped)

    def rooted(self, wrap: bool) -> JSONSchema:
        """The schema with no `$ref` at its root or, if `wrap`, as an object's field `value`."""
        schema = {
            key: item for key, item in resolve(self.schema, self.schema).items() if key != "$defs"
        }
        if wrap:
            schema = {"type": "object", "properties": {"value": schema}, "required": ["value"]}
        return schema | {"$defs": self.schema["$defs"]} if "$defs" in self.schema else schema

    @functools.cached_property
    def object_text(self) -> str:
        return json.dumps(self.as_object, ensure_ascii=False)


def target_of(annotation: Any) -> OutputSchema:
    """The target for a type or a dict schema. Raises ConfigError if it cannot be one."""
    try:
        key = _key(annotation)
        hash(key)
    except TypeError:
        return make_target(annotation)
    return _cached_target(_Keyed(key, annotation))


def _key(annotation: Any) -> Hashable:
    if isinstance(annotation, type):
        return annotation
    if isinstance(annotation, dict):
        return tuple((name, _key(item)) for name, item in annotation.items())
    # The repr tells apart what compares equal but reads differently, such as two orders of a union.
    return (
        (list, *map(_key, annotation))
        if type(annotation) is list
        else (annotation, repr(annotation))
    )


@dataclasses.dataclass(unsafe_hash=True, slots=True)
class _Keyed:
    key: Hashable
    annotation: Any = dataclasses.field(compare=False)


@functools.lru_cache(maxsize=512)
def _cached_target(keyed: _Keyed) -> OutputSchema:
    return make_target(keyed.annotation)


def make_target(annotation: Any, name: str = "") -> OutputSchema:
    from pydantic import PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter

    try:
        adapter: TypeAdapter[Any] = TypeAdapter(for_pydantic(annotation))
        schema = adapter.json_schema(schema_generator=_schema_generator())
    except (
        PydanticUserError,
        PydanticUndefinedAnnotation,
        LookupError,
        NameError,
        SyntaxError,
        TypeError,
    ) as error:
        raise ConfigError(
            f"{name or repr(annotation)} is not a type that a model can be asked for. "
            "A plain class needs @ai.type, and each name in an annotation must be defined. "
            f"({str(error).splitlines()[0]})"
        ) from error
    return OutputSchema(schema, adapter.validate_json)


@functools.cache
def _schema_generator() -> Any:
    from pydantic.json_schema import GenerateJsonSchema

    class Generator(GenerateJsonSchema):
        ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

        def field_title_should_be_set(self, schema: Any) -> bool:
            return False

        def decimal_schema(self, schema: Any) -> JSONSchema:
            return {"type": "number", "format": "decimal"}

        def enum_schema(self, schema: Any) -> JSONSchema:
            plain = super().enum_schema(schema)
            if plain.get("type") == "string":
                return plain
            names = [MemberName(member.name) for member in schema["members"]]
            for name, value in zip(names, plain["enum"], strict=True):
                name.value = value
            return plain | {"type": "string", "enum": names}

        def named_tuple_schema(self, schema: Any) -> JSONSchema:
            """An object, since an array would not show the names of the fields."""
            return self.kw_arguments_schema(schema["fields"], None)

        def sort(self, value: Any, parent_key: str | None = None) -> Any:
            return value

    return Generator


def for_pydantic(annotation: Any, seen: dict[Any, Any] | None = None) -> Any:
    """Rewrite dict schemas, and the TypedDict that pydantic refuses on 3.11, wherever they nest."""
    import typing_extensions
    from pydantic import AfterValidator

    make: Any = typing_extensions.TypedDict
    seen = {} if seen is None else seen
    if isinstance(annotation, Sorted):
        raise ConfigError("ail.sorted(...) must be the whole `type`. Inside one, use list[...].")
    if isinstance(annotation, dict):
        if not annotation or not all(isinstance(name, str) for name in annotation):
            raise ConfigError('A dict schema maps field names to types, as in {"name": str}.')
        fields = {name: for_pydantic(item, seen) for name, item in annotation.items()}
        return Annotated[make("Record", fields), AfterValidator(Record)]
    if type(annotation) is list and len(annotation) == 1:
        return types.GenericAlias(list, for_pydantic(annotation[0], seen))
    if typing.is_typeddict(annotation) and sys.version_info < (3, 12):
        if annotation not in seen:
            hints = typing.get_type_hints(
                annotation, localns={annotation.__name__: annotation}, include_extras=True
            )
            twin = seen[annotation] = make(annotation.__name__, hints)
            twin.__doc__, twin.__required_keys__ = annotation.__doc__, annotation.__required_keys__
            twin.__annotations__.update({n: for_pydantic(h, seen) for n, h in hints.items()})
        return seen[annotation]
    origin, args = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is None or origin is typing.Literal:
        return annotation
    rewritten = args[:1] if origin is Annotated else args
    new = (*(for_pydantic(arg, seen) for arg in rewritten), *args[len(rewritten) :])
    if origin is Iterable:  # pydantic would validate it lazily, and it could be read only once
        return types.GenericAlias(list, new)
    if all(map(operator.is_, args, new)):
        return annotation
    generic: Any = typing.Union if origin is types.UnionType else origin
    return generic[new if len(new) > 1 else new[0]]


def register(cls: type[T], scope: dict[str, Any]) -> type[T]:
    """Make a class a dataclass, unless pydantic knows it already. `scope` has local names."""
    if not isinstance(cls, type):
        raise ConfigError("@ai.type decorates a class.")
    known = hasattr(cls, "model_fields") or issubclass(cls, (enum.Enum, dict, tuple))
    if not known and "__dataclass_fields__" not in vars(cls):
        _check_fields(cls)
        try:
            cls = dataclasses.dataclass(cls)
        except (TypeError, ValueError) as error:
            raise ConfigError(f"{cls.__name__} is not a valid dataclass: {error}") from error
    # Postponed annotations cannot be resolved once the function that holds their names returns.
    scope = {**scope, cls.__name__: cls}
    for local in scope.values():
        if dataclasses.is_dataclass(local) and "<locals>" in getattr(local, "__qualname__", ""):
            with suppress(NameError):  # a class further down, whose decorator will try again
                hints = typing.get_type_hints(local, localns=scope, include_extras=True)
                for field in dataclasses.fields(local):
                    field.type = local.__annotations__[field.name] = hints[field.name]
    return cls


def _check_fields(cls: type) -> None:
    """Refuse a class whose data a dataclass would leave out."""
    for base in cls.__mro__[1:]:
        hints = inspect.get_annotations(base)
        if not dataclasses.is_dataclass(base) and any(
            name[0] != "_" and "ClassVar" not in str(hint) for name, hint in hints.items()
        ):
            raise ConfigError(f"Mark {base.__name__} with @ai.type too, or its fields are lost.")
    has_data = any(
        name == "__init__" or not (name[0] == "_" or hasattr(value, "__get__"))
        for name, value in vars(cls).items()
    )
    if has_data and not (inspect.get_annotations(cls) or dataclasses.is_dataclass(cls)):
        raise ConfigError(f"{cls.__name__} needs annotated fields, as in `name: str`.")


def closed_object(fields: JSONSchema) -> JSONSchema:
    """The schema of an object with all of these fields, and no others."""
    return {
        "type": "object",
        "properties": fields,
        "required": list(fields),
        "additionalProperties": False,
    }
