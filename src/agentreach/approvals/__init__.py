"""Approvals: holding a call until a person approves or rejects the call.

`stage` decides which calls to hold. `service` records a decision and runs the approved call once, and `approver` says
who may decide. `outcomes` words each state for the caller, and `callback` asks the host application.
"""
