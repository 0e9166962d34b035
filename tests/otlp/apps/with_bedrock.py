"""A Bedrock knowledge base through boto3, with a stand-in for the hosted service."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import boto3

from tests.otlp.apps import help_centre as centre

KNOWLEDGE_BASE = "HELPCENTRE"
MODEL = "arn:aws:bedrock:us-east-1::foundation-model/writer-1"
REFERENCES = [
    {
        "content": {"type": "TEXT", "text": centre.PASSAGES[name]},
        "location": {"type": "S3", "s3Location": {"uri": f"s3://kb/{centre.source(name)}"}},
        "metadata": {"x-amz-bedrock-kb-chunk-id": name, "x-amz-bedrock-kb-data-source-id": "DS"},
    }
    for name in ("hours", "sunday")
]
REPLIES = {
    "retrieve": {
        "retrievalResults": [
            one | {"score": score} for one, score in zip(REFERENCES, (0.75, 0.5), strict=True)
        ]
    },
    "retrieveAndGenerate": {
        "sessionId": centre.SESSION,
        "output": {"text": centre.ANSWER},
        "citations": [{"retrievedReferences": REFERENCES}],
    },
}


class StandIn(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        body = json.dumps(REPLIES[self.path.rpartition("/")[2]]).encode()
        self.send_response(200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def knowledge_base():
    """A client that can make one call."""
    with HTTPServer(("127.0.0.1", 0), StandIn) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        yield boto3.client(
            "bedrock-agent-runtime",
            region_name="us-east-1",
            endpoint_url=f"http://127.0.0.1:{server.server_port}",
            aws_access_key_id="made-up",
            aws_secret_access_key="made-up",
        )


def retrieve(config):
    with knowledge_base() as client:
        client.retrieve(knowledgeBaseId=KNOWLEDGE_BASE, retrievalQuery={"text": centre.QUESTION})


def retrieve_and_generate(config):
    base = {"knowledgeBaseId": KNOWLEDGE_BASE, "modelArn": MODEL}
    with knowledge_base() as client:
        client.retrieve_and_generate(
            input={"text": centre.QUESTION},
            sessionId=centre.SESSION,
            retrieveAndGenerateConfiguration={
                "type": "KNOWLEDGE_BASE",
                "knowledgeBaseConfiguration": base,
            },
        )
