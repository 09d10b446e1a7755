"""Rules about the source that ruff and import-linter cannot hold."""

import ast
from collections import defaultdict

from tests.support.programs import ROOT

MODULES = {
    path.relative_to(ROOT / folder).as_posix(): list(ast.walk(ast.parse(path.read_bytes())))
    for folder in ("shared", "action", "gateway")
    for path in (ROOT / folder).rglob("*.py")
}


def test_no_name_is_that_of_two_classes():
    homes = defaultdict(list)
    for module, nodes in MODULES.items():
        for node in nodes:
            if isinstance(node, ast.ClassDef):
                homes[node.name.lstrip("_")].append(module)
    assert {name: modules for name, modules in homes.items() if len(modules) > 1} == {}


def test_only_the_tables_of_agents_and_of_commands_import_by_name():
    """import-linter cannot see such an import, so it could hide a circle."""
    importers = {
        module
        for module, nodes in MODULES.items()
        for node in nodes
        if {getattr(node, field, None) for field in ("id", "attr")} & {"import_module", "__import__"}
    }
    assert importers == {"stopline/agents/catalog.py", "stopline_action/cli.py"}


def test_at_most_nine_modules_are_loose_in_the_gateways_package():
    assert len(list(ROOT.glob("gateway/stopline_gateway/[!_]*.py"))) <= 9
