"""An interactive bash on a terminal of the test's own."""

import os

import pexpect

PROMPT = "ready> "


def shell(place, **options):
    given = place.options()

    def become():
        if "user" in given:
            os.fchown(0, place.uid, place.uid)
            os.setgroups([])
            os.setgid(place.uid)
            os.setuid(place.uid)

    session = pexpect.spawn(
        "/bin/bash",
        ["--norc", "--noediting", "-i"],
        cwd=place.project,
        env=given["env"] | {"PS1": PROMPT},
        preexec_fn=become,
        encoding="utf-8",
        timeout=30,
        **options,
    )
    session.expect_exact(PROMPT)
    return session
