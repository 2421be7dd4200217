"""Tasks: calls that run on after their caller has stopped waiting.

`runner` turns a slow call into a task, and `service` lets any process follow the task. `polling` waits for a back end's
own job, and `outcomes` words a task's state for the caller.
"""
