"""What the peers' own processes import. BENCH_* variables say where their servers are."""
