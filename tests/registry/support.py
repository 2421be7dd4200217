def says(data, **settings):
    return {"description": f"Says {data}", "effect": "read", "mock": {"data": data}, **settings}


def spec(data, name="t", **settings):
    return {"name": name, **says(data, **settings)}


async def call(reach, name="t", session=None, agent=None, **options):
    return await (await reach.session(session, agent=agent)).call(name, **options)


async def answer(*arguments, **options):
    outcome = await call(*arguments, **options)
    return outcome.error.code if outcome.error else outcome.data
