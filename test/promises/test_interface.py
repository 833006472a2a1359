"""interface.txt lists what a released manual shows to users. All else is free to change.

A line leaves it only with an upgrade step in CHANGELOG.md.
"""

import public_interface


def test_nothing_that_was_promised_has_gone_or_changed():
    # Topics and services need running nodes, so test/nodes/ checks those.
    promised = {
        line for line in public_interface.promised() if not line.startswith(("graph ", "fleet "))
    }
    assert promised - public_interface.facts() == set()
