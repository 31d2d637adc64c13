"""The script that the worker starts. Any Python can parse it, so that one that is too old can say so."""

import os
import sys

if __name__ == "__main__":
    if sys.version_info < (3, 10):  # noqa: UP036
        refusal = "Its Python is " + sys.version.split()[0] + ", and functions need 3.10 or newer."
        os.write(0, ('{"refusal": "' + refusal + '"}\n').encode())
        sys.exit(1)

    # Under a private name and with no folder on the path, so that it neither hides nor offers any module.
    here, loaded_at_start = __file__.rpartition(os.sep)[0], set(sys.modules)
    sys.path[:] = [folder for folder in sys.path if folder != here]

    import importlib.util

    spec = importlib.util.spec_from_file_location("_mulligan_runner", here + os.sep + "__init__.py")
    assert spec
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    importlib.import_module("_mulligan_runner.main").main(loaded_at_start, *sys.argv[1:])
