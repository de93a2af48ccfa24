"""The layers of src/, as docs/architecture.md draws them."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

SOURCE = Path(__file__).parent.parent / "src"
# A module imports only from those before it.
LAYERS = {
    (): "error metering secrets types format store source catalog txn lake access sql engine "
    "sync admin flight web cli fuzz",
    (
        "sql",
    ): "thread_safe wrapper rewrite correlation workspace session trail context parse resolve "
    "functions upstream system coerce bind analyze optimize",
}


def module_of(file):
    parts = file.relative_to(SOURCE).with_suffix("").parts
    return parts[:-1] if parts[-1] in ("mod", "lib") else parts


def product_code(file):
    """Without comments, strings or a module of tests."""
    text = file.read_text().split("#[cfg(test)]\nmod tests {")[0]
    return re.sub(r"""//.*|'\\?"'|"(?:[^"\\]|\\[\s\S])*\"""", "", text)


def expand(tree):
    """The paths of `a::{b, c::{self, d}}`."""
    prefix, brace, rest = tree.strip().partition("{")
    start = tuple(part for part in prefix.split(" as ")[0].split("::") if part not in ("", "self"))
    if not brace:
        return [start]
    items, depth = [""], 0
    for letter in rest[:-1]:
        depth += (letter == "{") - (letter == "}")
        if letter == "," and depth == 0:
            items.append("")
        else:
            items[-1] += letter
    return [start + path for item in items if item.strip() for path in expand(item)]


class Crate:
    def __init__(self, code):
        self.code = code

    def absolute(self, module, path):
        """None for another crate's."""
        if path[0] == "crate":
            return path[1:]
        if path[0] == "super":
            return self.absolute(module[:-1], ("self", *path[1:]))
        if path[0] == "self":
            rest = path[1:]
            return self.absolute(module, rest) if rest[:1] == ("super",) else module + rest
        return module + path if (*module, path[0]) in self.code else None

    def paths(self, module, pattern):
        trees = re.findall(pattern, self.code[module])
        paths = (self.absolute(module, path) for tree in trees for path in expand(tree))
        return [path for path in paths if path is not None]

    def home(self, path):
        """The module that defines the item, past any `pub use`."""
        length = max(length for length in range(len(path) + 1) if path[:length] in self.code)
        module, item = path[:length], path[length : length + 1]
        exported = self.paths(module, r"pub use ([^;]+);")
        return next((self.home(own) for own in exported if item and own[-1:] == item), module)

    def imports(self, module):
        named = self.paths(module, r"\buse ([^;]+);")
        spelled_out = self.paths(module, r"(?<!use )(?<!pub\(in )\b((?:crate|super)(?:::\w+)+)")
        # The root defines nothing, and only names other crates.
        return {self.home(path) for path in named + spelled_out} - {module, ()}

    def upward_imports(self):
        for module in self.code:
            for parent, names in LAYERS.items():
                order, depth = names.split(), len(parent)
                within = [m for m in [module, *self.imports(module)] if m[:depth] == parent]
                if within[:1] == [module] and len(module) > depth:
                    own = order.index(module[depth])
                    inner = (other for other in within if len(other) > depth)
                    yield from ((module, m) for m in inner if order.index(m[depth]) > own)

    def check_no_circle(self):
        """Only a parent and its child may import each other."""
        graph = {
            module: {other for other in self.imports(module) if other != module[:-1]}
            for module in self.code
        }
        TopologicalSorter(graph).prepare()


@pytest.fixture(scope="module")
def crate():
    files = [file for file in SOURCE.rglob("*.rs") if file.name != "main.rs"]
    product = [file for file in files if "tests" not in module_of(file)]
    return Crate({module_of(file): product_code(file) for file in product})


def test_a_module_imports_only_from_the_layers_below_it(crate):
    assert ("catalog", "state") in crate.imports(("lake", "table"))
    assert list(crate.upward_imports()) == []


def test_no_files_import_each_other_but_a_parent_and_its_child(crate):
    crate.check_no_circle()


def test_an_upward_import_and_a_circle_are_found_through_exports():
    crate = Crate(
        {
            (): "",
            ("store",): "pub use reader::Reader;",
            ("store", "reader"): "use crate::catalog::{self, Head};",
            ("catalog",): "pub use head::Head;",
            ("catalog", "head"): "fn read(reader: crate::store::Reader) {}",
        }
    )
    assert (("store", "reader"), ("catalog", "head")) in crate.upward_imports()
    with pytest.raises(ValueError, match="cycle"):
        crate.check_no_circle()
