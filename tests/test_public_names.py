import agentreach


def test_the_public_names_are_pinned_and_importable():
    names = "Approval BlockingReach Brief CallError ConfigError Declined Found HostSession Outcome Progress Reach"
    more = "Auth Connection ReachError Session StoreError Task ToolSpec Work provide tool"
    protocols = "AdminProtocol HostSessionProtocol SessionProtocol"
    for_adapters = "Adapter AdapterSettings Call Caveat Environment Footprint Listing Offer Source"
    errors = "Busy Failed Interrupted Unreachable"
    assert agentreach.__all__ == sorted(f"{names} {more} {protocols} {for_adapters} {errors}".split())
    assert [getattr(agentreach, name).__name__ for name in agentreach.__all__] == agentreach.__all__
