"""Makes the worker's files again when something deletes them, such as a cleaner of /tmp."""

import logging
import threading

from controlplane import config
from controlplane.worker.clock import clock
from controlplane.worker.directory import WorkerDirectory
from controlplane.worker.task_api.server import TaskSocket

logger = logging.getLogger(__name__)


class DirectoryRepairer:
    def __init__(self, home: WorkerDirectory, socket: TaskSocket) -> None:
        self.damaged_at = float("-inf")  # when something that programs use was last found missing
        self.results_lost_at = float("-inf")
        self._home, self._socket = home, socket
        self._lock = threading.Lock()
        self._is_failing = False

    def repair(self) -> None:
        if self._is_whole():
            return
        with self._lock:
            if self._is_whole():
                return
            if not self._home.has_results():
                self.results_lost_at = clock()
            self.damaged_at = clock()
            try:
                self._home.restore()
                self._socket.restore()
            except (OSError, config.ConfigError) as error:
                if not self._is_failing:
                    logger.error("Files in %s are missing, and cannot be made again: %s", self._home.path, error)
                self._is_failing = True
            else:
                logger.warning("Files in %s were missing, and have been made again.", self._home.path)
                self._is_failing = False

    def _is_whole(self) -> bool:
        return self._home.is_whole() and self._socket.is_reachable()
