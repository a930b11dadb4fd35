"""The benchmark harness.

A module of `workloads` describes one command as data, in the terms of `model`. `harness` selects
its cases, builds their programs (`build`), and runs each trial in a private network (`lab`,
`trial`). `report` and `plot` present the results.
"""
