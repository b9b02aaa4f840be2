"""The slowest checks of the course take a sample, unless PHISIM_LESSONS=all asks for everything."""

import os

RUNS_ALL = os.environ.get("PHISIM_LESSONS") == "all"


def every_fourth(names):
    return list(names)[:: 1 if RUNS_ALL else 4]
