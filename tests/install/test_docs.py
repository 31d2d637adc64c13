import os
import re
import subprocess
import sys
from pathlib import Path

from apps.jobs.queries.reasons import CODES
from scripts import reference
from tests.support.cluster import MULLIGAN
from tests.support.servers import require
from tests.support.up import running_up

ROOT = Path(__file__).parents[2]


def test_the_table_of_keys_is_up_to_date():
    assert "| `retry.local` |" in reference.page()
    assert reference.page() == reference.PAGE.read_text(), "Run: python -m scripts.reference"


def test_every_reason_code_is_in_the_manual():
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    assert [code for code in CODES if f"`{code}`" not in manual] == []


def test_the_quickstart_and_the_readme_s_example_work_as_written(tmp_path):
    require("curl", package="curl")
    script = "\n".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "quickstart.md").read_text(), re.DOTALL))
    example = "\n".join(re.findall(r"^\.venv/bin/(mulligan run .*)", (ROOT / "README.md").read_text(), re.MULTILINE))
    with running_up([*MULLIGAN, "up"], tmp_path) as up:
        env = up.env | {
            "MULLIGAN_URL": up.url,
            "PATH": f"{Path(sys.executable).parent}:{up.env['PATH']}",
            "no_proxy": "*",
        }
        output = subprocess.check_output(
            ["bash", "-ec", f"{script}\n{example}"], env=env, cwd=ROOT, text=True, timeout=90
        )
    assert re.search(r"exit 1 .* Retry 1 of 2 on the same worker; wait 2 s\. It waited .*\n2 .* succeeded", output)
    assert '"who":"curl"' in output
    assert re.search(r'"to": 2,\s*"be": 2', output)
    assert re.search(r"Attempt 3 on local-\d\n$", output)


def test_every_path_that_the_architecture_page_names_exists():
    named = re.findall(r"`((?:apps|controlplane|templates)/[\w./]+)`", (ROOT / "docs/architecture.md").read_text())
    assert len(named) > 20
    assert [path for path in named if not (ROOT / path).exists()] == []


def test_every_script_may_be_executed():
    scripts = [path for path in (ROOT / "scripts").iterdir() if path.is_file() and path.read_text().startswith("#!")]
    assert scripts
    assert [path.name for path in scripts if not os.access(path, os.X_OK)] == []
