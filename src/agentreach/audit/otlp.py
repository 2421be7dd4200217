"""An OpenTelemetry SDK for the `reach` command, set up from the standard OTEL_ variables."""

import logging
import os
import sys

from agentreach.core.errors import ConfigError
from agentreach.core.extras import needs_extra

TRACING_SDK = "opentelemetry.sdk.trace"
"""Until this module is imported, no span can be recorded, and Reach makes none."""

log = logging.getLogger("agentreach")


def start_tracing() -> None:
    """These variables are often set for a whole cluster, so what Reach cannot follow is a warning and no more."""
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
    """A server that a signal stops runs no exit handlers, and its last spans would be lost."""
    from opentelemetry import trace

    if flush := getattr(trace.get_tracer_provider(), "force_flush", None):
        flush(3000)
