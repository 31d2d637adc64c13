from importlib.util import find_spec

import django
import pandas

import mulligan


def total(amounts, column="amount"):
    values = pandas.DataFrame({"amount": amounts})[column]
    mulligan.current_task().progress(values.count(), values.count(), "summed")  # numpy's integers
    return {
        "total": int(values.sum()),
        "django": django.VERSION[:2],
        "sees_the_server": bool(find_spec("controlplane")),
    }
