"""Importing modules from memory, so that a reinstall cannot change the code of a running daemon.

A new process gets this file's source and all the modules down a pipe. So it imports none of them.
"""

from __future__ import annotations

import importlib
import marshal
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType

MARSHAL_VERSION = 4  # The newest that Python 3.9 reads.

_BOOTSTRAP = """import marshal, sys
try: source, *held = marshal.load(open(int(sys.argv[2]), "rb", closefd=False))
except EOFError: sys.exit(1)
exec(source); _run(*held)"""


def command(python: list[str], module: str, fd: int) -> list[str]:
    """The argv that reads `Loader.dumps()` from `fd`, and then calls the module's `main(fd)`."""
    return [*python, "-I", "-u", "-c", _BOOTSTRAP, f"creche_kernel.{module}", str(fd)]


def _run(modules: dict[str, tuple[str, bytes, bytes]], python: str) -> None:
    sys.meta_path.insert(0, Loader(modules, python))
    module, fd = sys.argv.pop(1), int(sys.argv.pop(1))
    importlib.import_module(module).main(fd)


class Loader:
    def __init__(self, modules: dict[str, tuple[str, bytes, bytes]], python: str) -> None:
        self._modules = modules  # The path, source and bytecode of each.
        self._python = python  # Whose bytecode that is.

    @classmethod
    def read(cls, paths: dict[str, str]) -> Loader:
        modules = {}
        for name, path in paths.items():
            file = SourceFileLoader(name, path)
            modules[name] = (path, file.get_data(path), marshal.dumps(file.get_code(name)))
        return cls(modules, sys.version)

    def dumps(self) -> bytes:
        _, own_source, _ = self._modules["creche_kernel.loader"]
        return marshal.dumps((own_source, self._modules, self._python), MARSHAL_VERSION)

    def sources(self) -> list[bytes]:
        return [source for _, (_, source, _) in sorted(self._modules.items())]

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name not in self._modules:
            return None
        origin = self._modules[name][0]
        is_package = origin.endswith("/__init__.py")
        # Its base class would take longer to import than all of this.
        return ModuleSpec(name, self, origin=origin, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        module.__file__, source, bytecode = self._modules[module.__name__]
        if sys.version == self._python:
            code = marshal.loads(bytecode)
        else:  # A workspace's own Python.
            code = compile(source, module.__file__, "exec", dont_inherit=True)
        exec(code, vars(module))
