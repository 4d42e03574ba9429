"""Installing packages, offline."""

from dataclasses import replace

import downloads
from contenders import Policy

from groups.files import making
from groups.start import with_undo

download = downloads.for_install


def rows(race):
    place = race.place
    pip = downloads.pip_install(place, "--ignore-installed", "--prefix", "site", downloads.DJANGO)
    yield race.time(making("`pip install django`", Policy(place.project("pip")), pip, "site"))
    npm = making(
        "`npm ci`", Policy(place.project("npm")), downloads.npm(place, "ci", "--offline"), "node_modules"
    )
    yield race.time(npm)
    yield with_undo(race, replace(npm, name="`npm ci` with `--undoable`, against Stockade without"))
