"""Runs the jobs of a study through Ray Tune. A job is a group of fits (single trainings) for one worker.

A job passes from `resources` to `dispatch` in the user's process, to `tuning` in Ray's driver process, and to `trial`
and `worker` on a worker. `runtime.session` starts the driver process. With a cluster file, `launcher` runs all of this
on the cluster's head node. A study is a benchmark with one results folder.
"""
