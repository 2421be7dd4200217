"""The arguments stage."""

from agentreach.core import schema
from agentreach.core.call import Call
from agentreach.core.errors import CallError
from agentreach.core.tool import Tool


class Arguments:
    def __call__(self, call: Call) -> None:
        validator = call.tool.derived(_validator)
        if not validator.is_valid(call.arguments):
            raise CallError(
                "invalid_params", "; ".join(error.message for error in validator.iter_errors(call.arguments))
            )


def _validator(tool: Tool) -> schema.Validator:
    return schema.validator(tool.spec.input)
