"""A collector on port 4318. It adds each event to the file `events`, unless there is a file `down`.

OTLP is read with OpenTelemetry's own message types, which refuse what their schema does not have.
"""

import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from google.protobuf.json_format import Parse
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import (
    ExportLogsServiceRequest,
)

LARGEST = int(sys.argv[1])


def otlp_events(body: bytes) -> list[str]:
    request = Parse(body, ExportLogsServiceRequest())
    records = [r for logs in request.resource_logs for s in logs.scope_logs for r in s.log_records]
    assert all(record.time_unix_nano > 10**18 for record in records)
    return [record.body.string_value for record in records]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        status = 200
        if Path("down").exists():
            status = 503
        elif self.headers["authorization"] != "Bearer open-sesame":
            status = 401
        elif len(body) > LARGEST:
            status = 413
        else:
            events = otlp_events(body) if self.path == "/v1/logs" else body.decode().splitlines()
            with Path("events").open("a") as file:
                file.write("".join(f"{event}\n" for event in events))
        self.send_response(status)
        self.send_header("content-length", "0")
        self.end_headers()


server = HTTPServer(("127.0.0.1", 4318), Handler)
print("ready", flush=True)
server.serve_forever()
