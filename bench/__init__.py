"""Deft's benchmark. Run it with scripts/bench.sh."""
