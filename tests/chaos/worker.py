"""`mulligan`, with a wall clock that SIGUSR2 moves: an hour ahead, an hour behind, and so on."""

import itertools
import os
import signal
import time

import time_machine

from controlplane.cli.main import main
from controlplane.worker.protocol.duplicates import DuplicateFilter

if os.environ.get("WITHOUT_DUPLICATE_CHECK"):
    DuplicateFilter.claim = lambda self, number: True

with time_machine.travel(time.time()) as clock:
    shifts = itertools.chain([3600], itertools.cycle([-7200, 7200]))
    signal.signal(signal.SIGUSR2, lambda *_: clock.shift(next(shifts)))
    main()
