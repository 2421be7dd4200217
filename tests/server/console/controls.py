"""Using the console's controls as a person does."""


def button(within, name):
    return within.get_by_role("button", name=name, exact=True).first


async def press(within, name):
    await button(within, name).click()


async def agree(page, name):
    await press(page.get_by_role("dialog"), name)


async def enter(page, **values):
    for name, value in values.items():
        await page.locator(f"[name={name}]").fill(value)


async def double_click(page, target, between):
    """Clicks twice at one place. `between` is awaited between the clicks, as when the first one's work is quick."""
    await target.click()
    await between
    await page.mouse.down(click_count=2)
    await page.mouse.up(click_count=2)
