"""The import allow-list: the parts of the standard library and numpy that compute and no more."""

# Loaded before the fork, in the servers for programs that import anything.
COMMON_MODULES = frozenset(
    """
    __future__ abc array ast base64 binascii bisect calendar cmath codecs collections colorsys
    contextlib copy csv dataclasses datetime decimal difflib enum fnmatch fractions functools
    graphlib hashlib heapq hmac html io ipaddress itertools json keyword math numbers operator
    pprint queue re reprlib shlex statistics string struct textwrap types typing unicodedata
    urllib.parse warnings weakref zlib
    """.split()  # noqa: SIM905
)

PURE_MODULES = COMMON_MODULES.union(
    "bz2 contextvars copyreg gzip inspect lzma pickle token tokenize tomllib traceback".split()  # noqa: SIM905
)

# Programs get a stand-in for `sys` that has these and nothing else.
PURE_SYS = (
    "exit", "float_info", "getrecursionlimit", "getsizeof", "intern", "maxsize", "maxunicode",
    "set_int_max_str_digits", "setrecursionlimit", "stderr", "stdout",
)  # fmt: skip

# What read-only scripts may import besides, where the kernel does not confine them.
SCRIPT_MODULES = frozenset(
    "atexit builtins os pathlib random secrets tempfile threading time unittest".split()  # noqa: SIM905
)

IMPURE_NUMPY = ("numpy.ctypeslib", "numpy.distutils", "numpy.f2py", "numpy.random", "numpy.testing")


def is_allowed(module: str) -> bool:
    package = module.partition(".")[0]
    if package == "numpy":
        return not module.startswith(IMPURE_NUMPY)
    return module in ("sys", "urllib") or module in PURE_MODULES or package in PURE_MODULES
