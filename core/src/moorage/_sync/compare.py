"""Finding out what a host lacks of a tree."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from moorage._hosts.shell import Shell
from moorage._sync.entries import SECOND, Entry, clash, join
from moorage._sync.remote import Survey, deadline_s, host_path, survey
from moorage._sync.tree import Branch, Tree

# Targets and their parents are marked with an F, since links among them are followed.
_LOOK_UP = r"""
export -f followed; export LOOK
xargs -0 bash -c 'while [[ $1 == F* ]]; do roots+=("${1#F}"); shift; done
[ -z "$roots" ] || followed "${roots[@]}"
eval "$LOOK"; :' bash || exit
"""
# How exactly each kind of tar sets times, in nanoseconds.
_TIME_UNITS = {"gnu": 1, "bsd": 1000, "other": SECOND}


@dataclass(frozen=True, slots=True)
class Item:
    """A local entry, its absolute path on the host, and what is there now."""

    source: str
    path: str
    entry: Entry
    present: Entry | None
    is_root: bool
    time_unit: int = 1

    @property
    def is_sent(self) -> bool:
        """Whether a file or link has to travel."""
        if self.entry.is_folder:
            return False
        return not (self.present and self.present.has_content_of(self.entry, self.time_unit))

    @property
    def size(self) -> int:
        return self.entry.size if self.entry.is_file else 0

    @property
    def mode(self) -> int:
        """The mode that it is to have. A target folder that exists keeps its own."""
        keeps = self.is_root and self.entry.is_folder
        return (self.present if keeps and self.present else self.entry).mode

    @property
    def differs(self) -> bool:
        if self.present is None or self.present.kind != self.entry.kind or self.is_sent:
            return True
        return not self.entry.is_link and self.present.mode != self.mode


@dataclass(frozen=True)
class Plan:
    changes: tuple[tuple[Item, ...], ...] = ()
    """For each branch, parents first."""
    folders: dict[str, Item] = field(default_factory=dict)
    """All of the tree's folders by their path on the host, changed or not."""
    whole_seconds: bool = False
    """The host may drop the fractions of times."""
    has_gzip: bool = False


@dataclass(frozen=True)
class Transfer:
    """The files and links that a sync changes, and the bytes that it sends for them.

    It is true if anything changes, even a folder alone.
    """

    files: int = 0
    bytes: int = 0
    folders: int = 0
    plan: Plan = field(default_factory=Plan, repr=False, compare=False)

    def __bool__(self) -> bool:
        return bool(self.files or self.folders)


def pending(shell: Shell, tree: Tree) -> Transfer:
    """Return what an upload would send, in one command that changes nothing."""
    if not tree:
        return Transfer()
    host = _look_up(shell, tree)
    winners: dict[str, tuple[int, Item]] = {}
    for index, branch in enumerate(tree.branches):
        for item in _items(branch, host):
            _, rival = winners.get(item.path, (0, item))
            if rival.entry.is_folder and item.entry.is_link:
                continue  # Another mount brings what this link stands for.
            if rival.entry.is_folder:
                item.entry.check_replaces(rival.entry, item.path, "on the host")
            winners[item.path] = index, item

    changes: list[list[Item]] = [[] for _ in tree.branches]
    for index, item in winners.values():
        if item.differs and not _is_its_own_target(item):
            if item.present:
                item.entry.check_replaces(item.present, item.path, "on the host")
            changes[index].append(item)

    folders = {path: item for path, (_, item) in winners.items() if item.entry.is_folder}
    times = [_TIME_UNITS[host.tar], *(entry.ctime for entry in host.followed.values())]
    coarse = any(time % SECOND == 0 for time in times)
    files = [item for items in changes for item in items if not item.entry.is_folder]
    return Transfer(
        files=len(files),
        bytes=sum(item.size for item in files if item.is_sent),
        folders=sum(map(len, changes)) - len(files),
        plan=Plan(tuple(map(tuple, changes)), folders, coarse, host.has_gzip),
    )


def _look_up(shell: Shell, tree: Tree) -> Survey:
    roots, paths = [], []
    for branch in tree.branches:
        target = host_path(branch.target)
        paths += [join(target, path) for path in branch.entries]
        roots += [target, posixpath.dirname(target) or "."]
        if not branch.is_folder:
            paths.append(join(target, branch.name))
            roots.append(paths[-1])
    words = [*(f"F{root}" for root in dict.fromkeys(roots)), *paths]
    stdin = os.fsencode("\0".join(words) + "\0")
    return survey(shell, _LOOK_UP, stdin, "compare files with the host", deadline_s(len(paths)))


def _items(branch: Branch, host: Survey) -> Iterator[Item]:
    target = host_path(branch.target)
    there = host.followed.get(target)
    if not branch.is_folder and (branch.target.endswith("/") or (there and there.is_folder)):
        if there and not there.is_folder:
            raise clash("folder", there, host.absolute(target), "on the host")
        target = join(target, branch.name)
        there = host.followed.get(target)

    unit = _TIME_UNITS[host.tar]
    for name, entry in branch.entries.items():
        path = join(target, name)
        present = host.entries.get(path)
        path = host.absolute(path)
        is_root = not name or path == host.home
        item = Item(join(branch.source, name), path, entry, present, is_root, unit)
        if not name and there:
            # A link to a file is replaced, unless it leads to what would take its place.
            followed = replace(item, present=there)
            if entry.is_folder or not followed.differs or _is_its_own_target(followed):
                item = followed
        yield item


def _is_its_own_target(item: Item) -> bool:
    """Whether the host sees the source itself, which differs only as it changed since the scan."""
    if not item.present:
        return False
    try:
        return item.present.is_between(item.entry, Entry.at(item.source, follow=item.is_root))
    except OSError:
        return False
