from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compat.sandbox import programs
from compat.sandbox.paths import links_on, open_exact
from compat.sandbox.view import ROOT, Access, View
from tests.support.agents import write_files, write_program

paths = st.lists(st.sampled_from("ab"), max_size=4).map(lambda parts: ROOT.joinpath(*parts))
views = st.builds(
    lambda root, entries: View(entries | {ROOT: root}),
    st.sampled_from([Access.HIDDEN, Access.WRITE]),
    st.dictionaries(paths, st.sampled_from(Access)),
)


@given(views, paths)
def test_mounting_the_changes_in_order_gives_the_innermost_entry(view, path):
    mounted = [access for place, access in view.changes() if path.is_relative_to(place)][-1]
    wanted = view.access(path)
    assert mounted is wanted or not (mounted.visible or wanted.visible)


@given(views)
def test_no_directory_above_a_guarded_place_can_be_renamed(view):
    changes = dict(view.changes())
    fixed = {*changes, *(pin for region in changes for pin in view.pins(region))}
    for path in changes:
        writable = [above for above in path.parents if view.access(above) is Access.WRITE]
        assert fixed.issuperset(writable)


@pytest.mark.parametrize("name", ["link", "link/file", "real/alias"])
def test_a_path_with_a_link_anywhere_on_it_is_not_opened(tmp_path, name):
    write_files(tmp_path, {"real/file": ""})
    (tmp_path / "link").symlink_to("real")
    (tmp_path / "real/alias").symlink_to("file")
    with pytest.raises(OSError, match=name):
        open_exact(tmp_path / name)


def test_every_link_on_the_way_is_found_and_a_loop_ends(tmp_path):
    write_files(tmp_path, {"real/file": ""})
    links = {tmp_path / "link": Path("real"), tmp_path / "real/alias": Path("../real/file")}
    for link, target in (links | {tmp_path / "loop": "loop"}).items():
        link.symlink_to(target)
    assert links_on(tmp_path / "link/alias") == links
    assert list(links_on(tmp_path / "loop")) == [tmp_path / "loop"]


def test_a_program_needs_its_interpreter_and_libraries_but_not_the_login_beside_them(tmp_path):
    entry = tmp_path / ".local/lib/node_modules/agent/cli.js"
    write_program(tmp_path / ".nvm/bin/node", "")
    write_program(entry, "", interpreter="/usr/bin/env node")
    (tmp_path / ".local/bin").mkdir()
    (tmp_path / ".local/bin/agent").symlink_to(entry)
    env = {"PATH": f"{tmp_path}/.nvm/bin"}
    needs = set(programs.needs([tmp_path / ".local/bin/agent"], env, [tmp_path], lambda _: True))
    assert {entry.parents[1], tmp_path / ".nvm/bin", tmp_path / ".nvm/lib"} <= needs
    assert not {tmp_path / name for name in (".nvm", ".local", ".local/bin", ".local/lib")} & needs
