"""Runs apps with a `function`, in warm processes. The other end of each is `controlplane.worker.runner`."""
