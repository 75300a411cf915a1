"""packaging/try.sh, where core_pattern cannot be written: no test borrows this machine's."""

import pytest
from helpers import private_mounts
from product import TOP, run


@pytest.mark.long
def test_it_falls_back_to_a_core_made_by_gdb():
    read_only = private_mounts("mount --bind -o ro /proc/sys /proc/sys; test ! -w /proc/sys/kernel/core_pattern")
    shown = run(*read_only, TOP / "packaging/try.sh", timeout=900).stdout
    assert "cannot be written" in shown
    assert "Outcome: complete" in shown
    assert " in total (" in shown
