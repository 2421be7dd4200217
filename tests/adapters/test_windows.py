"""The part of starting a program on Windows that can be checked on any system."""

import pytest

from agentreach.adapters import windows


def test_npx_is_found_as_a_batch_file_on_the_childs_path_and_given_no_commands(tmp_path):
    for name in ("npx", "npx.cmd"):
        (tmp_path / name).touch()
    env = windows.environment({"PATH": "elsewhere", "Path": str(tmp_path)})
    assert windows.command_line(["npx", "-y", "a b"], env, tmp_path) == [str(tmp_path / "npx.cmd"), "-y", "a b"]
    with pytest.raises(OSError, match="cannot safely be given '&'"):
        windows.command_line(["npx", "a&b"], env, tmp_path)
