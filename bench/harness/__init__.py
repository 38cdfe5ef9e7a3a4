"""Starts real parts on loopback for the end-to-end tests and the benchmarks.

Everything that starts a process is a context manager, and stops it on the way out.
"""
