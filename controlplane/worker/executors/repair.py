"""Recreates the worker's files when something deletes them, such as a cleaner of /tmp."""

import logging
import threading
from collections.abc import Callable

from controlplane import config
from controlplane.worker.clock import clock
from controlplane.worker.directory import WorkerDirectory
from controlplane.worker.task_api.server import TaskSocket

logger = logging.getLogger(__name__)


class DirectoryRepairer:
    def __init__(self, directory: WorkerDirectory, socket: TaskSocket) -> None:
        self.damaged_at = float("-inf")  # when something that programs use was last found missing
        self.results_lost_at = float("-inf")
        self.on_repair: Callable[[], None] = lambda: None
        self._directory, self._socket = directory, socket
        self._lock = threading.Lock()
        self._is_failing = False

    def repair(self) -> None:
        if self._is_intact():
            return
        with self._lock:
            if self._is_intact():
                return
            if not self._directory.has_results():
                self.results_lost_at = clock()
            self.damaged_at = clock()
            try:
                self._directory.restore()
                self._socket.restore()
            except (OSError, config.ConfigError) as error:
                if not self._is_failing:
                    logger.error("Files in %s are missing, and cannot be made again: %s", self._directory.path, error)
                self._is_failing = True
            else:
                logger.warning("Files in %s were missing, and have been made again.", self._directory.path)
                self._is_failing = False
                self.on_repair()

    def _is_intact(self) -> bool:
        return self._directory.is_intact() and self._socket.is_reachable()
