import agentreach


def test_the_public_names_are_pinned_and_importable():
    names = "Approval BlockingReach Brief CallError ConfigError Declined Found HostSession Outcome Progress Reach"
    more = "ReachError Session StoreError Task ToolSpec Work provide tool"
    assert agentreach.__all__ == [*names.split(), *more.split()]
    assert [getattr(agentreach, name).__name__ for name in agentreach.__all__] == agentreach.__all__
