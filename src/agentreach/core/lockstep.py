"""Under load, calls go through each stretch of the pipeline together.

A processor can predict its way through about 3,000 bytecodes, and runs more at half the speed. A whole call is twice as
long. So when calls are many, each lets the others catch up, and the stretch that they share stays learned.
"""

from collections.abc import Generator
from types import coroutine


@coroutine
def others() -> Generator[None, None, None]:
    """`asyncio.sleep(0)`, in one frame instead of two."""
    yield
