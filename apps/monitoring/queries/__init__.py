"""The cluster's health, for the pages, `doctor` and Prometheus."""
