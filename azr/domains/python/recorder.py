"""Runs inside the sandbox, in front of an instrumented program, and writes down what that does.

It knows types only by name, since naming a set would have the sandbox try many hash seeds. A frame
is a list: the function's name, its current line, its variables' readers, and their last values.
"""


def _azr_recorder(
    room, len=len, repr=repr, type=type, sorted=sorted, bool=bool, Exception=Exception
):
    """The built-ins are arguments, because the program may rebind their names."""
    lines, left = [], [room]
    brackets = {"list": "[]", "deque": "[]", "tuple": "()", "set": "{}", "frozenset": "{}"}
    brackets |= dict.fromkeys(("dict_keys", "dict_values", "dict_items"), "[]")

    def name_of(value):
        return repr(type(value)).split("'")[1].rpartition(".")[2]

    def write(value, depth):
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
        opening, closing = brackets[kind]
        if opening == "{":
            return "{" + ", ".join(sorted(parts)) + "}" if parts else "set()"
        comma = "," if kind == "tuple" and len(parts) == 1 else ""
        return opening + ", ".join(parts) + comma + closing

    def text_of(read):
        try:
            return write(read(), 0)
        except Exception:  # it is not plain data, or the variable has no value yet
            return None

    def spend(text):
        left[0] -= len(text) + 1
        if left[0] < 0:
            raise KeyboardInterrupt  # at every further step too, in case the program catches it
        return text

    def line(frame, source):
        frame[1] = [spend(source)]
        lines.append(frame[1])

    def note(frame, text):
        if not lines or lines[-1] is not frame[1]:
            line(frame, f"back in {frame[0]}")
        frame[1].append(spend(text))

    def enter(name, readers):
        frame = [name, None, readers, {}]
        line(frame, f"def {name}")
        changes(frame, ())
        return frame

    def changes(frame, assigned):
        readers, seen = frame[2], frame[3]
        for name in readers:
            text = text_of(readers[name])
            if text is not None and (text != seen.get(name) or name in assigned):
                seen[name] = text
                note(frame, f"{name}={text}")

    def show(frame, label, value):
        if (text := text_of(lambda: value)) is not None:
            note(frame, label + text)
        return value

    def show_all(frame, *pairs):
        for label, value in pairs:
            show(frame, label, value)
        return True

    def test(frame, _line, value):
        return show(frame, "", bool(value))

    def loop(frame, _line, again, values):
        for value in values:
            yield value
            line(frame, again)
        note(frame, "done")

    def raised(error):
        if lines:
            lines[-1].append(spend(f"raises {name_of(error)}"))

    def run(function, arguments, keywords):
        """Return the lines, the result, and the name of the exception if there was one."""
        del lines[:]
        left[0], result, error_name = room, None, None
        try:
            try:
                result = function(*arguments, **keywords)
            except Exception as error:
                raised(error)
                error_name = name_of(error)
        except KeyboardInterrupt:
            pass
        return (lines, result, error_name) if left[0] >= 0 else None

    return line, enter, changes, show, show_all, test, loop, raised, run
