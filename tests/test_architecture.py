"""Imports go one way, and light commands stay light."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "uedas_jax"

# Each part may import itself and the parts of earlier layers.
LAYERS = (
    ("checks", "deferred", "files", "options"),
    ("numerics", "xla"),
    ("user_code",),
    ("graphs", "results", "scheduler"),
    ("problems",),
    ("algorithms", "bmdga", "store"),
    ("catalog", "maxcut", "theory"),
    ("engine", "report"),
    ("studies", "sweeps"),
    ("cli",),
    ("__init__", "__main__"),
)
LAYER = {part: depth for depth, parts in enumerate(LAYERS) for part in parts}


def imports():
    """Each part with the dotted name of everything that it imports, in functions too, types aside."""
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        statements = ast.parse(path.read_text(encoding="utf-8")).body
        executed = (node for node in statements if not ast.unparse(node).startswith("if TYPE_CHECKING"))
        for node in (node for statement in executed for node in ast.walk(statement)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = [node.module] if isinstance(node, ast.ImportFrom) else []
                yield from ((part, ".".join([*prefix, name.name]).split(".")) for name in node.names)


def test_imports_go_down_the_layers():
    own = {
        (part, name[1])
        for part, name in imports()
        if name[0] == "uedas_jax" and name[1:] and name[1] in LAYER
    }
    assert ("engine", "algorithms") in own
    assert {(part, used) for part, used in own if part != used and LAYER[used] >= LAYER[part]} == set()


def test_only_the_report_draws_and_it_never_simulates():
    assert {part for part, name in imports() if name[0] == "matplotlib"} == {"report"}
    used = {word for part, name in imports() if part in ("report", "results") for word in name[:2]}
    assert not used & {"jax", "deferred", "user_code"}


@pytest.mark.parametrize("command", ["--help", "--version", "run --help", "bound cga --n 100 --m 60"])
def test_light_commands_do_not_load_jax(command):
    script = (
        f"import sys, uedas_jax.cli; sys.exit(uedas_jax.cli.main({command.split()}) or 'jax' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
