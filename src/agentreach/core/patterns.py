"""Regular expressions that users write."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator

from agentreach.core.model import mistake


def compiled(given: Any, *where: str | int) -> Any:
    """What is not text is left for the field's own type to judge."""
    try:
        return re.compile(given) if isinstance(given, str) else given
    except (re.error, OverflowError, RecursionError) as error:
        raise mistake(f"not a regular expression: {error}", *where) from None


Pattern = Annotated[re.Pattern[str], BeforeValidator(lambda given: compiled(given))]
