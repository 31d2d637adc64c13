import os

import procrastinate

from bench.peers import work

app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=os.environ["BENCH_DATABASE"], max_size=6))
run = app.task(name="run")(work.run)
