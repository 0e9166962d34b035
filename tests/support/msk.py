"""A stand-in for MSK's IAM listener, on loopback in front of the real broker.

It checks each sign-in with botocore's own signer, and passes every other request on.
"""

import json
import socket
import socketserver
import struct

from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from tests.support.servers import InThread

ACCESS_KEY, SECRET_KEY, REGION = "AKIDMADEUP", "made-up-secret", "eu-west-1"
_HANDSHAKE, _AUTHENTICATE, _ACCESS_DENIED = 17, 36, 58


class IamListener(InThread, socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, broker):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.tls = broker.certificates.server_context()
        self.broker_port = int(broker.servers.split(":")[1])
        self.servers = f"127.0.0.1:{self.server_address[1]}"

    def handle_error(self, request, client_address):
        """A client has hung up."""


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        ports = (self.server.broker_port, self.server.server_address[1])
        theirs, ours = (b"127.0.0.1" + port.to_bytes(4) for port in ports)
        with (
            self.server.tls.wrap_socket(self.request, server_side=True) as client,
            socket.create_connection(("127.0.0.1", ports[0])) as broker,
            client.makefile("rb") as requests,
            broker.makefile("rb") as replies,
        ):
            while request := _frame(requests):
                if not (reply := _own_reply(request)):
                    broker.sendall(len(request).to_bytes(4) + request)
                    reply = _frame(replies).replace(theirs, ours)
                client.sendall(len(reply).to_bytes(4) + reply)


def _frame(stream):
    return stream.read(int.from_bytes(stream.read(4)))


def _own_reply(request):
    key, version, correlation = struct.unpack_from(">hh4s", request)
    if key == _HANDSHAKE:
        return correlation + struct.pack(">hih", 0, 1, 11) + b"AWS_MSK_IAM"
    if key != _AUTHENTICATE:
        return None
    assert version == 2
    signed = json.loads(request[request.index(b'{"') : request.rindex(b"}") + 1])
    code = 0 if signed["x-amz-signature"] == _signature(signed) else _ACCESS_DENIED
    # No tags, the code, no message, two bytes of reply, no session limit, no tags.
    return correlation + struct.pack(">bhbb2sqb", 0, code, 0, 3, b"{}", 0, 0)


def _signature(signed):
    signer = SigV4QueryAuth(Credentials(ACCESS_KEY, SECRET_KEY), "kafka-cluster", REGION, 900)
    request = AWSRequest("GET", f"https://{signed['host']}/", params={"Action": signed["action"]})
    request.context["timestamp"] = signed["x-amz-date"]
    signer._modify_request_before_signing(request)
    return signer.signature(
        signer.string_to_sign(request, signer.canonical_request(request)), request
    )
