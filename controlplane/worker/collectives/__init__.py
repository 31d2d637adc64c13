"""Collective operations between the members of a group, such as allreduce."""
