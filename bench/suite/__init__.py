"""The benchmarks behind bench/RESULTS.md. `bench/run` starts them."""
