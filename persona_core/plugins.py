"""Graders, analyses and providers by name. A study file can name only what is registered here, and never code."""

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
    def __init__(self, kind: str, *built_in: str) -> None:
        """`built_in` names the modules in which Foil registers its own, just as a plug-in does."""
        self.kind, self._built_in = kind, built_in
        self._entries: dict[str, T] = {}
        self._modules: dict[str, str] = {}

    def add(self, name: str, entry: T, module: str) -> None:
        """A name can be registered again, as when a notebook's cell is run again, unless it is one of Foil's own."""
        if not isinstance(name, str) or not name:
            raise FoilError(
                f'Give the {self.kind} a name, as in @foil.{self.kind}("my-{self.kind}").'
            )
        if module not in self._built_in and self.is_built_in(name):
            raise FoilError(f"'{name}' is one of Foil's own. Give your {self.kind} another name.")
        self._entries[name], self._modules[name] = entry, module

    def find(self, name: str) -> T | None:
        if name not in self._entries:
            self._load_built_in()
        if name not in self._entries:
            _load_installed()
        return self._entries.get(name)

    def get(self, name: str) -> T:
        if (entry := self.find(name)) is None:
            raise FoilError(self.not_found(name))
        return entry

    def not_found(self, name: str) -> str:
        cure = (
            f"If it is a plug-in, install its package, or define it with @foil.{self.kind} first."
        )
        return (
            f"There is no {self.kind} '{name}' here. {suggest(name, sorted(self._entries))} {cure}"
        )

    def is_built_in(self, name: str) -> bool:
        if name not in self._entries:
            self._load_built_in()
        return self._modules.get(name) in self._built_in

    def is_installed(self, name: str) -> bool:
        """Whether another process would find it too. One that a notebook or a script defined is only here."""
        return (
            self.is_built_in(name)
            or self._modules.get(name, "").partition(".")[0] in _plugin_packages()
        )

    def _load_built_in(self) -> None:
        for module in self._built_in:
            importlib.import_module(module)


@cache
def _plugin_packages() -> frozenset[str]:
    return frozenset(
        point.module.partition(".")[0] for point in entry_points(group=ENTRY_POINT_GROUP)
    )


@cache
def _load_installed() -> None:
    """Loading an entry point runs its module's decorators. A broken one must not keep any study from opening."""
    for point in entry_points(group=ENTRY_POINT_GROUP):
        try:
            point.load()
        except Exception as error:
            logger.warning(
                "The plug-in '%s' could not be loaded (%s: %s).",
                point.name,
                type(error).__name__,
                error,
            )
