"""The source of a user's own modules, which identifies what tracing cannot follow."""

import ast
import functools
import importlib.util
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from uedas_jax.deferred import jax
from uedas_jax.user_code.fingerprints import digest


def is_library(module: str | None) -> bool:
    """Whether a module that has been imported came with Python or was installed."""
    if module is None or module.partition(".")[0] == "uedas_jax":
        return True
    file = getattr(sys.modules.get(module), "__file__", None)
    if file is None:  # a notebook's, or compiled into Python
        return module.partition(".")[0] in sys.stdlib_module_names
    return _is_installed(Path(file))


def _is_installed(file: Path) -> bool:
    is_in_packages = not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
    return is_in_packages or file.is_relative_to(sysconfig.get_path("stdlib"))


def own_files(root: str) -> dict[str, Path]:
    """Of a module, of its own package and of the user's modules, as far as they import one another."""
    files: dict[str, Path] = {}
    pending, seen = [root], {""}
    while pending:
        if (name := pending.pop()) in seen:
            continue
        seen.add(name)
        pending.append(name.rpartition(".")[0])
        package, file = name.partition(".")[0], _file_of(name)
        if file and package != "uedas_jax" and (package == root.partition(".")[0] or not _is_installed(file)):
            files[name] = file
            pending += _imports(name, file)
    return files


def _file_of(name: str) -> Path | None:
    """Without importing anything."""
    package, *inner = name.split(".")
    if name in sys.modules:
        candidates = [Path(getattr(sys.modules[name], "__file__", None) or "")]
    elif package in sys.modules:
        candidates = _files_within(getattr(sys.modules[package], "__path__", []), inner)
    elif spec := importlib.util.find_spec(package):
        folders = spec.submodule_search_locations or []
        candidates = _files_within(folders, inner) if inner else [Path(spec.origin or "")]
    else:
        candidates = []
    return next((file.resolve() for file in candidates if file.suffix == ".py" and file.is_file()), None)


def _files_within(folders: list[str], inner: list[str]) -> list[Path]:
    stems = (Path(folder, *inner) for folder in folders)
    return [file for stem in stems for file in (stem / "__init__.py", stem.with_suffix(".py"))]


def _imports(name: str, file: Path) -> Iterator[str]:
    """Those inside functions too, and those that the module has made by other means than a statement."""
    parts = name.split(".") + (["__init__"] if file.stem == "__init__" else [])
    for node in _nodes(file.read_bytes(), (ast.Import, ast.ImportFrom)):
        source = []
        if isinstance(node, ast.ImportFrom):
            source = [*(parts[: -node.level] if node.level else []), *filter(None, [node.module])]
        yield from (".".join([*source, alias.name]) for alias in node.names)
    for value in list(getattr(sys.modules.get(name), "__dict__", {}).values()):
        # A package holds whichever of its modules anybody has imported.
        if isinstance(value, ModuleType) and not value.__name__.startswith(f"{name}."):
            yield value.__name__


@functools.lru_cache(maxsize=1024)
def _nodes(source: bytes, kinds: tuple[type, ...]) -> list[Any]:
    return [node for node in ast.walk(ast.parse(source)) if isinstance(node, kinds)]


def source_digest(module: str, named: object) -> bytes:
    """Of the code behind something that a study has named in this module. Comments play no part."""
    files = own_files(module)
    if module not in files:  # as in a notebook
        import cloudpickle

        return digest([cloudpickle.dumps(named)])
    texts = (_without_comments(files[name].read_bytes()) for name in sorted(files))
    return digest([*texts, *_data(sys.modules[module], files[module].read_bytes())])


@functools.lru_cache(maxsize=1024)
def _without_comments(source: bytes) -> bytes:
    return ast.unparse(ast.parse(source)).encode()


def _data(module: ModuleType, source: bytes) -> Iterator[Any]:
    """The global numbers, texts and arrays that its functions read, which may come from elsewhere."""
    read: set[str] = set()
    for function in _nodes(source, (ast.FunctionDef, ast.Lambda)):
        names = [node for node in ast.walk(function) if isinstance(node, ast.Name)]
        local = {node.arg for node in ast.walk(function) if isinstance(node, ast.arg)}
        local |= {node.id for node in names if not isinstance(node.ctx, ast.Load)}
        read |= {node.id for node in names} - local
    # One that a function assigns is its state, such as a count of calls.
    state = {name for node in _nodes(source, (ast.Global,)) for name in node.names}
    for name in sorted(read - state):
        value = vars(module).get(name)
        if isinstance(value, int | float | str | np.generic) and not name.startswith("__"):
            yield str(value) if isinstance(value, np.generic) else repr(value)
        elif isinstance(value, np.ndarray | jax.Array) and value.dtype != object:
            yield value
