"""From "module:name" or "path/file.py:name" to the thing itself."""

import contextlib
import importlib.machinery
import importlib.util
import operator
import sys
from pathlib import Path
from typing import Any

from uedas_jax.checks import InputError
from uedas_jax.user_code.sources import is_library, own_files
from uedas_jax.user_code.tracing import describe
from uedas_jax.xla import startup

# For each file, the texts of the files that were loaded together with it.
_loaded_with: dict[Path, dict[Path, bytes]] = {}


def module_of(name: str) -> str:
    source = name.rpartition(":")[0]
    return Path(source).stem if source.endswith(".py") else source


def load(name: str, what: str) -> Any:
    (source, _, attribute), module = name.rpartition(":"), module_of(name)
    file = Path(source if source.endswith(".py") else f"{module}.py").resolve()
    if sys.path[:1] != [str(file.parent)]:
        _look_first_in(file.parent)
    startup.start()  # before the module does, and fails over a missing GPU
    try:
        importlib.invalidate_caches()
        _forget_if_edited(module)
        if file.is_file() or source.endswith(".py"):
            _import_file(module, file)
        found = operator.attrgetter(attribute)(importlib.import_module(module))
        texts = _texts(own_files(module))
    except Exception as error:
        raise InputError(f"cannot load the {what} {name}: {describe(error)}") from error
    _loaded_with.update({own: _loaded_with.get(own, {}) | texts for own in texts})
    return found


def _look_first_in(folder: Path) -> None:
    """Python would give its modules the helpers of the same names from a folder that was used earlier."""
    sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
    own = {path.stem: path.resolve() for path in folder.glob("*.py") if path.stem != "__main__"}
    own |= {path.parent.name: path.parent.resolve() for path in folder.glob("*/__init__.py")}
    for name in list(sys.modules):
        if (path := own.get(name.partition(".")[0])) and not is_library(name):
            file = Path(getattr(sys.modules[name], "__file__", None) or path)
            if not file.resolve().is_relative_to(path):
                del sys.modules[name]


def _texts(files: dict[str, Path]) -> dict[Path, bytes]:
    return {file: file.read_bytes() for file in files.values()}


def _forget_if_edited(module: str) -> None:
    """Python would keep running the first version that it imported, while the fingerprint has the new one."""
    files = own_files(module)
    texts = _texts(files)

    def is_outdated(name: str, file: Path) -> bool:
        if file in _loaded_with:
            return any(texts.get(other, old) != old for other, old in _loaded_with[file].items())
        compiled = Path(getattr(sys.modules.get(name), "__cached__", None) or file)  # by the user's import
        return compiled.is_file() and compiled.stat().st_mtime < file.stat().st_mtime

    if any(is_outdated(name, file) for name, file in files.items()):
        for name in files.keys() - {"__main__"}:
            sys.modules.pop(name, None)
            with contextlib.suppress(OSError):  # bytecode would hide an edit within the same second
                Path(importlib.util.cache_from_source(files[name])).unlink()


def _import_file(name: str, file: Path) -> None:
    """Python might take a namesake from another folder, or bytecode from before an edit in this second."""
    if loaded := sys.modules.get(name):
        if Path(getattr(loaded, "__file__", None) or "").resolve() == file:
            return
        if is_library(name):
            raise ImportError(f"{name} is also the name of an installed module; rename {file.name}")
    code = compile(file.read_bytes(), file, "exec", dont_inherit=True)
    module = sys.modules[name] = importlib.util.module_from_spec(
        importlib.machinery.ModuleSpec(name, None, origin=str(file))
    )
    module.__file__ = str(file)
    try:
        exec(code, vars(module))
    except BaseException:
        del sys.modules[name]
        raise
