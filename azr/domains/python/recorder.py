"""Runs inside the sandbox, in front of an instrumented program, and writes down what that does.

It knows types only by name, since naming a set would have the sandbox try many hash seeds. A frame
is a list: the function's name, its current line, its variables' readers, and their last values.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any


def _azr_recorder(
    room: int,
    len: Any = len,
    repr: Any = repr,
    type: Any = type,
    sorted: Any = sorted,
    truth: Any = bool,
    failure: Any = Exception,
) -> tuple[Callable[..., Any], ...]:
    """The built-ins are arguments, because the program may rebind their names."""
    lines: list[list[str]] = []
    left = [room]
    brackets = {"list": "[]", "deque": "[]", "tuple": "()", "set": "{}", "frozenset": "{}"}
    brackets |= dict.fromkeys(("dict_keys", "dict_values", "dict_items"), "[]")

    def name_of(value: Any) -> str:
        return repr(type(value)).split("'")[1].rpartition(".")[2]

    def write(value: Any, depth: int) -> str:
        """Raises TypeError unless it is plain data, so that none of the program's code runs."""
        kind = name_of(value)
        if kind in ("int", "float", "complex", "bool", "NoneType", "str", "bytes"):
            return repr(value) if kind != "int" or value.bit_length() < room else "0" * room
        is_mapping = kind in ("dict", "Counter", "defaultdict", "OrderedDict")
        if not (is_mapping or kind in brackets) or depth > 8:
            raise TypeError
        if len(value) > room:
            return " " * room
        parts = [write(part, depth + 1) for part in value]
        if is_mapping:
            values = [write(part, depth + 1) for part in value.values()]
            return "{" + ", ".join([f"{key}: {values.pop(0)}" for key in parts]) + "}"
        opening, closing = brackets[kind][0], brackets[kind][1]
        if opening == "{":
            return "{" + ", ".join(sorted(sorted(parts), key=len)) + "}" if parts else "set()"
        comma = "," if kind == "tuple" and len(parts) == 1 else ""
        return opening + ", ".join(parts) + comma + closing

    def text_of(read: Callable[[], Any]) -> str | None:
        try:
            return write(read(), 0)
        except failure:  # it is not plain data, or the variable has no value yet
            return None

    def spend(text: str) -> str:
        left[0] -= len(text) + 1
        if left[0] < 0:
            raise KeyboardInterrupt  # at every further step too, in case the program catches it
        return text

    def line(frame: list[Any], source: str) -> None:
        frame[1] = [spend(source)]
        lines.append(frame[1])

    def note(frame: list[Any], text: str) -> None:
        if not lines or lines[-1] is not frame[1]:
            line(frame, f"back in {frame[0]}")
        frame[1].append(spend(text))

    def enter(name: str, readers: dict[str, Callable[[], Any]]) -> list[Any]:
        frame: list[Any] = [name, None, readers, {}]
        line(frame, f"def {name}")
        changes(frame, ())
        return frame

    def changes(frame: list[Any], assigned: tuple[str, ...]) -> None:
        readers, seen = frame[2], frame[3]
        for name in readers:
            text = text_of(readers[name])
            if text is not None and (text != seen.get(name) or name in assigned):
                seen[name] = text
                note(frame, f"{name}={text}")

    def show(frame: list[Any], label: str, value: Any) -> Any:
        if (text := text_of(lambda: value)) is not None:
            note(frame, label + text)
        return value

    def show_all(frame: list[Any], *pairs: tuple[str, Any]) -> bool:
        for label, value in pairs:
            show(frame, label, value)
        return True

    def test(frame: list[Any], _line: None, value: Any) -> bool:
        return show(frame, "", truth(value))

    def loop(frame: list[Any], _line: None, again: str, values: Iterable[Any]) -> Iterator[Any]:
        for value in values:
            yield value
            line(frame, again)
        note(frame, "done")

    def raised(error: Exception) -> None:
        if lines:
            lines[-1].append(spend(f"raises {name_of(error)}"))

    def run(function: Callable[..., Any], arguments: Any, keywords: Any) -> Any:
        """Return the lines, the result, and the name of the exception if there was one."""
        del lines[:]
        left[0], result, error_name = room, None, None
        try:
            try:
                result = function(*arguments, **keywords)
            except failure as error:
                raised(error)
                error_name = name_of(error)
        except KeyboardInterrupt:
            pass
        return (lines, result, error_name) if left[0] >= 0 else None

    return line, enter, changes, show, show_all, test, loop, raised, run
