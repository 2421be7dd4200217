"""The console in real Chromium."""

from contextlib import asynccontextmanager

from playwright.async_api import async_playwright, expect

from tests.support.programs import program

_QUIET = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"

expect.set_options(timeout=30_000)


@asynccontextmanager
async def browser_page(url, **options):
    """A page at `url`. Leaving the block fails if a script raised, or the browser refused anything."""
    path, faults = program("chromium", "apt-get install chromium"), []

    def logged(message):
        # The browser logs each refusal by the API too, and those are answers like any other.
        refusal = message.text.startswith("Failed to load resource") and "/console/" not in message.location["url"]
        if message.type == "error" and not refusal:
            faults.append(message.text)

    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=path, args=_QUIET.split())
        context = await browser.new_context(base_url=url, **{"locale": "en-GB", **options})
        page = await context.new_page()
        page.on("console", logged)
        page.on("pageerror", lambda error: faults.append(str(error)))
        await page.goto("/")
        yield page
        await browser.close()
    assert not faults, faults


async def log_in(page, key):
    await page.locator("[name=key]").fill(key)
    await page.keyboard.press("Enter")
    await page.locator(".shell h1").wait_for()


async def visit(page, address):
    """Goes to one of the console's pages, and waits until it is drawn."""
    await page.evaluate("document.querySelector('h1').remove()")
    await page.evaluate(
        "to => location.hash === to ? dispatchEvent(new HashChangeEvent('hashchange')) : location.hash = to",
        f"#/{address}",
    )
    await page.locator("main h1").wait_for()
