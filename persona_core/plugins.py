"""Graders, analyses and providers by name.

A study file can name only what is registered here, and never code.
"""

import importlib
import logging
from functools import cache
from importlib.metadata import entry_points
from typing import Generic, TypeVar

from persona_core.errors import FoilError, suggest

T = TypeVar("T")
ENTRY_POINT_GROUP = "foil"
logger = logging.getLogger(__name__)


class Registry(Generic[T]):
    """The plug-ins of one kind. Their modules are imported when a name is first looked for.

    `built_in` names the modules in which Foil registers its entries, just as a plug-in does.
    """

    def __init__(self, kind: str, *built_in: str) -> None:
        self.kind = kind
        self._built_in = built_in
        self._entries: dict[str, T] = {}
        # The module that registered each name.
        self._modules: dict[str, str] = {}

    def add(self, name: str, entry: T, module: str) -> None:
        """Register an entry that `module` defines, or refuse the name of a built-in one.

        It replaces any earlier entry of that name, as when a notebook's cell is run again.
        """
        if not isinstance(name, str) or not name:
            raise FoilError(
                f'Give the {self.kind} a name, as in @foil.{self.kind}("my-{self.kind}").'
            )
        if module not in self._built_in and self.is_built_in(name):
            raise FoilError(f"'{name}' is one of Foil's own. Give your {self.kind} another name.")
        self._entries[name] = entry
        self._modules[name] = module

    def find(self, name: str) -> T | None:
        """Return the entry of this name, built in or installed, or None."""
        if name not in self._entries:
            self._load_built_in()
        if name not in self._entries:
            _load_installed()
        return self._entries.get(name)

    def get(self, name: str) -> T:
        """Return the entry of this name, or raise an error that says how to get it."""
        entry = self.find(name)
        if entry is None:
            raise FoilError(self.not_found(name), code="no_such_plugin")
        return entry

    def not_found(self, name: str) -> str:
        """Return the message for a name that is not registered, with what to do about it."""
        return (
            f"There is no {self.kind} '{name}' here. {suggest(name, sorted(self._entries))} "
            f"If it is a plug-in, install its package, or define it with @foil.{self.kind} first."
        )

    def is_built_in(self, name: str) -> bool:
        """Tell whether an entry comes with Foil."""
        if name not in self._entries:
            self._load_built_in()
        return self._modules.get(name) in self._built_in

    def is_installed(self, name: str) -> bool:
        """Tell whether an entry is built in or from an installed package.

        Only then can another process find it. One that a notebook defines is neither.
        """
        if self.is_built_in(name):
            return True
        return _package_of(self._modules.get(name, "")) in _plugin_packages()

    def _load_built_in(self) -> None:
        for module in self._built_in:
            importlib.import_module(module)


def _package_of(module: str) -> str:
    return module.partition(".")[0]


@cache
def _plugin_packages() -> frozenset[str]:
    """Return the installed packages that have an entry point for Foil."""
    return frozenset(_package_of(point.module) for point in entry_points(group=ENTRY_POINT_GROUP))


@cache
def _load_installed() -> None:
    """Import every installed plug-in, which runs its decorators."""
    for point in entry_points(group=ENTRY_POINT_GROUP):
        try:
            point.load()
        except Exception as error:
            # A broken plug-in must not keep any study from opening.
            cause = f"{type(error).__name__}: {error}"
            logger.warning("The plug-in '%s' could not be loaded (%s).", point.name, cause)
