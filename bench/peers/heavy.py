import time

import pandas


def work() -> str:
    """A short call in a module that is slow to import."""
    time.sleep(0.02)
    return str(pandas.__version__)
