"""Sets up logging and OpenTelemetry tracing for the `reach` command, from environment variables."""

import json
import logging
import os
import sys

from agentreach.core.clock import as_datetime
from agentreach.core.errors import ConfigError, needs_extra
from agentreach.core.trace import TRACING_SDK
from agentreach.redaction.logs import STANDARD_FIELDS

log = logging.getLogger("agentreach")


def start_tracing() -> None:
    """Installs an OpenTelemetry SDK if the standard `OTEL_` variables ask for an exporter.

    These variables are often set for a whole cluster, so a setting that Reach does not support causes only a warning.
    """
    variable = os.environ.get
    endpoint = variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or variable("OTEL_EXPORTER_OTLP_ENDPOINT")
    exporter = variable("OTEL_TRACES_EXPORTER") or ("otlp" if endpoint else "none")
    protocol = variable("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or variable("OTEL_EXPORTER_OTLP_PROTOCOL")
    if TRACING_SDK in sys.modules or exporter == "none" or variable("OTEL_SDK_DISABLED", "").lower() == "true":
        return
    try:
        if exporter != "otlp" or protocol not in (None, "", "http/protobuf"):
            raise ConfigError("Reach sets up only OTLP over http/protobuf. For others, use opentelemetry-instrument.")
        _install()
    except ConfigError as error:
        log.warning("Reach did not set up tracing. %s", error)


def _install() -> None:
    with needs_extra("otel"):
        from opentelemetry import trace
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import OTELResourceDetector, Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

    resource = Resource.create({"service.name": "agent-reach"}).merge(OTELResourceDetector().detect())
    provider = TracerProvider(resource=resource)
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)


def flush_spans() -> None:
    """Exports the buffered spans. A server that is stopped by a signal runs no exit handlers, and would lose them."""
    from opentelemetry import trace

    if flush := getattr(trace.get_tracer_provider(), "force_flush", None):
        flush(3000)


_LEVELS = ("debug", "info", "warning", "error")


class JsonFormatter(logging.Formatter):
    """Formats each log record as one line of JSON, with the fields that Reach passed as `extra`."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": as_datetime(record.created).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            "pid": record.process,
        }
        # Other libraries' extras may quote requests.
        if record.name.startswith("agentreach"):
            entry |= {key: value for key, value in vars(record).items() if key not in STANDARD_FIELDS}
        if exception := self.formatException(record.exc_info) if record.exc_info else record.exc_text:
            entry["exception"] = exception
        return json.dumps(entry, default=str)


def start_logging() -> None:
    """Sends logs to stderr: plain text at a terminal, and JSON lines otherwise.

    `REACH_LOG_LEVEL` applies only to Reach's own loggers, because the debug logs of libraries may quote requests.
    """
    level = _chosen("REACH_LOG_LEVEL", _LEVELS, "warning")
    format = _chosen("REACH_LOG_FORMAT", ("json", "text"), "text" if sys.stderr.isatty() else "json")
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if format == "json" else logging.Formatter("%(levelname)s: %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("agentreach").setLevel(level.upper())


def _chosen(variable: str, choices: tuple[str, ...], default: str) -> str:
    value = os.environ.get(variable, "").lower() or default
    if value not in choices:
        raise ConfigError(f"{variable} is '{value}'. Choose from: {', '.join(choices)}.")
    return value
