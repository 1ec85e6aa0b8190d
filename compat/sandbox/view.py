"""What one confined process sees of the file system. No I/O."""

from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

ROOT = Path("/")


class Access(Enum):
    HIDDEN = auto()
    # Hidden, behind an empty directory that the process has to itself.
    BLANK = auto()
    READ = auto()
    WRITE = auto()

    @property
    def visible(self) -> bool:
        return self in (Access.READ, Access.WRITE)


@dataclass(slots=True)
class View:
    """Access by real path, with an entry for the root. The innermost entry counts."""

    entries: dict[Path, Access]
    # Symbolic links that must exist even where their directory is hidden, with their targets.
    links: dict[Path, Path] = field(default_factory=dict)
    # Hidden files that may be replaced, or first appear, while a process runs.
    watched: list[Path] = field(default_factory=list)

    def access(self, path: Path) -> Access:
        return self.entries[self._holder(path)]

    def changes(self) -> list[tuple[Path, Access]]:
        """The entries that differ from what is around them, outermost first."""
        return sorted(
            (path, access)
            for path, access in self.entries.items()
            if path == ROOT or self._differs(path, access)
        )

    def pins(self, region: Path) -> list[Path]:
        """The directories between a writable `region` and what is guarded in it, innermost first.

        Renaming one would carry the guarded thing to a path that the next process may use.
        """
        changes = dict(self.changes())
        found: set[Path] = set()
        for path in changes:
            holder = next((parent for parent in path.parents if parent in changes), None)
            if holder == region:
                found.update(path.parents[: path.parents.index(region)])
        return sorted(found, reverse=True)

    def _holder(self, path: Path) -> Path:
        return next(place for place in (path, *path.parents) if place in self.entries)

    def _differs(self, path: Path, access: Access) -> bool:
        around = self.access(path.parent)
        return around.visible if access is Access.HIDDEN else around is not access


def within(path: Path, *places: Path) -> bool:
    return any(path.is_relative_to(place) for place in places)
