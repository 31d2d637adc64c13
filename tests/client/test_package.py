import importlib
import pickle
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest

import controlplane
import controlplane.client
import controlplane.config
import mulligan

NAMES_IN_0_1_0 = {
    "client": "Client poll route",
    "errors": "BY_KIND ClientError Refused TaskError",
    "local": "Login load save",
    "rest": "Api find_login",
    "rounds": "map_reduce_update",
    "task": "SOCKET TOKEN Health Op Task current_task",
    "types": "FINISHED Attempt Job JobOptions JobTask",
}


def test_the_earlier_name_gives_the_very_same_objects():
    assert all(getattr(controlplane.client, name) is getattr(mulligan, name) for name in mulligan.__all__)
    for module, names in NAMES_IN_0_1_0.items():
        earlier = importlib.import_module(f"controlplane.client.{module}")
        assert earlier is importlib.import_module(f"mulligan.{module}")
        assert set(names.split()) <= set(vars(earlier))
    with pytest.raises(controlplane.config.ConfigError):
        mulligan.Client("nowhere")
    assert mulligan.__version__ == controlplane.__version__


def test_a_running_task_needs_only_the_standard_library():
    program = "import mulligan; mulligan.current_task, mulligan.Retry, mulligan.JobFailed"
    assert subprocess.call([sys.executable, "-S", "-E", "-c", program], cwd=Path(mulligan.__file__).parents[1]) == 0


@pytest.mark.parametrize(
    ("after", "seconds"), [(None, None), (0, 0), (1.5, 1.5), ("30", 30), (timedelta(hours=1), 3600)]
)
def test_retry_takes_seconds_or_a_timedelta(after, seconds):
    retry = pickle.loads(pickle.dumps(mulligan.Retry("busy", after=after)))
    assert (str(retry), retry.after, retry.mulligan_action) == ("busy", seconds, "retry")


@pytest.mark.parametrize("after", [-1, float("nan"), float("inf"), 10**400, "soon", True, [1], timedelta(seconds=-1)])
def test_a_bad_delay_is_refused_at_once(after):
    with pytest.raises(ValueError, match=r"after: .* is not a delay"):
        mulligan.Retry(after=after)


def test_errors_can_cross_a_process_pool():
    refused, late = pickle.loads(pickle.dumps([mulligan.Refused(409, "No."), mulligan.WaitTimeout("Late.", 7)]))
    assert (refused.status, str(refused), late.job_id, str(late)) == (409, "No.", 7, "Late.")
