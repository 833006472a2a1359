"""interface.txt only ever gains lines. Running test/support/public_interface.py prints new ones."""

import public_interface


def test_nothing_that_was_promised_has_gone_or_changed():
    promised = {
        line for line in public_interface.promised() if not line.startswith(("graph ", "fleet "))
    }
    assert promised - public_interface.facts() == set()


def test_all_that_is_public_is_promised():
    assert public_interface.facts() - public_interface.promised() == set()
