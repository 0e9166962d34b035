"""Sets each instrumentor up as docs/opentelemetry.md says. Some return a config for LangChain."""

import os

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor


def provider():
    made = TracerProvider()
    made.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(made)
    return made


def openinference():
    from openinference.instrumentation.haystack import HaystackInstrumentor
    from openinference.instrumentation.langchain import LangChainInstrumentor
    from openinference.instrumentation.llama_index import LlamaIndexInstrumentor

    made = provider()
    for one in (LangChainInstrumentor, LlamaIndexInstrumentor, HaystackInstrumentor):
        one().instrument(tracer_provider=made)


def openinference_boto3():
    from openinference.instrumentation.bedrock import BedrockInstrumentor

    BedrockInstrumentor().instrument(tracer_provider=provider())


def opentelemetry():
    os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = "gen_ai_latest_experimental"
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "SPAN_ONLY"
    opentelemetry_without_content()


def opentelemetry_without_content():
    from opentelemetry.instrumentation.genai.langchain import LangChainInstrumentor
    from opentelemetry.instrumentation.genai.llama_index import LlamaIndexInstrumentor

    made = provider()
    LangChainInstrumentor().instrument(tracer_provider=made)
    LlamaIndexInstrumentor().instrument(tracer_provider=made)


def openllmetry():
    from opentelemetry.instrumentation.chromadb import ChromaInstrumentor
    from opentelemetry.instrumentation.langchain import LangchainInstrumentor
    from opentelemetry.instrumentation.llamaindex import LlamaIndexInstrumentor

    made = provider()
    for one in (LangchainInstrumentor, LlamaIndexInstrumentor, ChromaInstrumentor):
        one().instrument(tracer_provider=made)


def haystack():
    from haystack import tracing
    from haystack_integrations.tracing.opentelemetry import OpenTelemetryTracer

    tracing.tracer.is_content_tracing_enabled = True
    tracing.enable_tracing(OpenTelemetryTracer(provider().get_tracer("haystack")))


def mlflow():
    os.environ["OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"] = "http/protobuf"
    import mlflow

    mlflow.langchain.autolog()
    mlflow.llama_index.autolog()


def langfuse():
    from langfuse import Langfuse
    from langfuse.langchain import CallbackHandler

    # With no Langfuse server here, its own exporter is given nothing to send.
    Langfuse(
        public_key="made-up",
        secret_key="made-up",
        base_url=os.environ["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"],
        tracer_provider=provider(),
        should_export_span=lambda span: False,
    )
    return {"callbacks": [CallbackHandler()]}
