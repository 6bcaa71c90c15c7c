"""One file per verb: parse, call one job, print.

A function here imports what it calls, so that `--help` and a mistyped flag wait for no library. The top of a file
imports only the standard library, this package, `defaults` and `errors`.
"""
