"""Runs a study's jobs through Ray Tune.

A job passes from `resources` to `dispatch` in the user's process, to `tuning` in Ray's driver, and to `trial` and
`worker` on a worker. `runtime.session` starts the driver's process, and `launcher` runs it all on a cluster's head.
"""
