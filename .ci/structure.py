"""Checks two things that the compiler does not: no import cycles, and which crates' types are in the public API.

Usage: structure.py cycles FOLDER...     each folder is a crate's src
       structure.py types JSON...        each file is a crate's rustdoc JSON
"""

import graphlib
import json
import re
import sys
import tomllib
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

Module = tuple[str, ...]


def module_of(file: Path, root: Path) -> Module:
    parts = file.relative_to(root).with_suffix("").parts
    return parts[:-1] if parts[-1] in ("mod", "lib", "main") else parts


def flatten(tree: str) -> Iterator[list[str]]:
    """The paths of a `use` tree."""
    head, brace, rest = tree.partition("{")
    prefix = [part.strip() for part in head.split(" as ")[0].split("::") if part.strip()]
    if not brace:
        yield prefix
        return
    depth, start, inner = 0, 0, rest.rpartition("}")[0] + ","
    for at, char in enumerate(inner):
        depth += (char == "{") - (char == "}")
        if char == "," and depth == 0:
            yield from (prefix + path for path in flatten(inner[start:at]) if path)
            start = at + 1


def imports(module: Module, text: str) -> Iterator[tuple[bool, Module]]:
    """Whether each import of the crate's own is a re-export, and its whole path."""
    for public, tree in re.findall(r"^(pub\S* )?use ((?:crate|super|self)::[^;]*);", text, re.MULTILINE):
        for path in flatten(tree):
            base = () if path[0] == "crate" else module[: len(module) - path.count("super")]
            yield bool(public), base + tuple(part for part in path if part not in ("crate", "super", "self"))


def cycles(root: Path) -> Iterator[str]:
    """A cycle between top-level modules, and one between files. A parent and its children count as one file."""
    texts = {
        module_of(file, root): file.read_text() for file in root.rglob("*.rs") if "tests" not in module_of(file, root)
    }
    found = {module: list(imports(module, text)) for module, text in texts.items()}
    exported = {(*module, path[-1]): path for module in found for public, path in found[module] if public}

    def owner(path: Module) -> Module:
        if path in texts:
            return path
        return owner(exported[path] if exported.get(path, path) != path else path[:-1])

    edges = {(module, owner(path)) for module in found for _, path in found[module]}
    edges = {(a, b) for a, b in edges if a[: len(b)] != b and b[: len(a)] != a}
    for depth in (1, None):
        graph: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
        for a, b in edges:
            if a[:depth] != b[:depth]:
                graph.add("::".join(a[:depth]), "::".join(b[:depth]))
        try:
            graph.prepare()
        except graphlib.CycleError as error:
            yield f"{root}: import cycle: {' <- '.join(error.args[1])}"


def mentioned(value: Any) -> Iterator[int]:
    """The ids of the types and traits that a piece of rustdoc's JSON names."""
    if isinstance(value, dict):
        if "path" in value and "id" in value:
            yield value["id"]
        # The compiler and other crates add impls to every type, and those are no part of this API.
        if not value.get("is_synthetic") and not value.get("blanket_impl"):
            yield from mentioned(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from mentioned(item)


def foreign_types(file: Path) -> Iterator[str]:
    docs = json.loads(file.read_text())
    allowed = tomllib.loads(Path(__file__).with_name("public-types.toml").read_text())[file.stem]
    ids = set(mentioned([item["inner"] for item in docs["index"].values() if item["crate_id"] == 0]))
    paths = (docs["paths"].get(str(number)) for number in ids)
    names = {"::".join(path["path"]) for path in paths if path and path["crate_id"] != 0}
    for name in sorted(names):
        if not any(fnmatch(name, pattern) for pattern in [*allowed, "core::*", "alloc::*", "std::*"]):
            yield f"{file.stem}: {name} is in the public API, and not in .ci/public-types.toml"


def main() -> None:
    check = {"cycles": cycles, "types": foreign_types}[sys.argv[1]]
    problems = [problem for path in sys.argv[2:] for problem in check(Path(path))]
    sys.exit("\n".join(problems) or None)


if __name__ == "__main__":
    main()
