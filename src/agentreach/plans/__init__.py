"""Plans: several tool calls that are checked together and run as one, with results passed between the steps.

`service` is the entry point. `validation` checks a plan before anything runs, and `runner` runs the steps in the
`order` that they allow. When a step needs approval, the plan is stored in its `table`, and `resume` continues the plan
after the decision. `adapter` offers a saved plan as a tool.
"""
