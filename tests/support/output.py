"""A program's output, cut into chunks by the worker's own code and sent by a scripted worker."""

from controlplane.wire.messages import STREAMS
from controlplane.worker.logs.output import OutputBuffer


class Program:
    def __init__(self, worker, job=None, is_old=False):
        """With `is_old`, its chunks are those of a worker of 0.1.0."""
        self.worker, self.job, self.number, self.is_old = worker, job, worker.number(job), is_old
        self.buffers = {stream: OutputBuffer(worker.holds[self.number].terms.log_limit) for stream in STREAMS}

    def write(self, stream, data):
        [other] = (buffer for name, buffer in self.buffers.items() if name != stream)
        self.buffers[stream].write(data.encode() if isinstance(data, str) else data, other.size)
        return self

    def flush(self, *streams):
        for stream in streams or STREAMS:
            for offset, data, line, order in self.buffers[stream].take():
                fields = {} if self.is_old else {"line": line, "order": order}
                self.worker.ship(self.number, offset, data, stream, **fields)
                self.worker.rig.run()

    def finish(self, *streams):
        self.flush(*streams)
        self.worker.finish(self.job, **{f"{stream}_size": buffer.size for stream, buffer in self.buffers.items()})
