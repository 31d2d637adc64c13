"""How the cluster is doing, for people and for Prometheus."""
