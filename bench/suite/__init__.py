"""The benchmarks behind docs/performance.md. `bench/run` starts them."""
