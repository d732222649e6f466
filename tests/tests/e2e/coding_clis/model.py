"""A scripted model that speaks the APIs of Anthropic, OpenAI and Google.

Told to "run step-NAME", it has the agent's shell run `sh step-NAME`, and then says "Finished NAME".
Each request is printed as a line of JSON.
"""

import json
import re
import ssl
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SHELLS = {"Bash", "bash", "exec", "run_shell_command"}


def decide(request, conversation):
    """A call of the shell tool, as (id, tool, arguments), or else the text to say."""
    steps = re.findall(r"run step-(\w+)", json.dumps(conversation))
    tools = SHELLS & set(re.findall(r'"name": "(\w+)"', json.dumps([request.get("tools"), conversation[0]])))
    if not steps or not tools:
        return None, "{}"
    step, tool = steps[-1], tools.pop()
    if f"sh step-{step}" in json.dumps(conversation):
        return None, f"Finished {step}"
    return (f"call_{step}", tool, {"command": f"sh step-{step}", "description": "A step"}), None


def anthropic(request):
    call, text = decide(request, request["messages"])
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": text}
    if call:
        block = {"type": "tool_use", "id": call[0], "name": call[1], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[2])}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": "msg", "type": "message", "role": "assistant", "model": request["model"], "usage": usage}
    return [
        {"type": "message_start", "message": {**message, "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]


def responses(request):
    call, text = decide(request, request["input"])
    item = {"type": "message", "role": "assistant", "id": "msg", "content": [{"type": "output_text", "text": text}]}
    if call:
        arguments = json.dumps({"cmd": call[2]["command"], "yield_time_ms": 30000})
        script = f'// @exec: {{"yield_time_ms": 60000}}\ntext(await tools.exec_command({arguments}))'
        item = {"type": "custom_tool_call", "call_id": call[0], "name": call[1], "input": script}
    return [
        {"type": "response.created", "response": {"id": "resp"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "resp"}},
    ]


def chat(request):
    call, text = decide(request, request["messages"])
    delta = {"role": "assistant", "content": text}
    if call:
        function = {"name": call[1], "arguments": json.dumps(call[2])}
        delta["tool_calls"] = [{"index": 0, "id": call[0], "type": "function", "function": function}]
    choice = {"index": 0, "delta": delta, "finish_reason": "tool_calls" if call else "stop"}
    return [{"id": "chat", "object": "chat.completion.chunk", "model": request["model"], "choices": [choice]}]


def gemini(request):
    call, text = decide(request, request["contents"])
    part = {"functionCall": {"name": call[1], "args": call[2]}} if call else {"text": text}
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


MODEL = {
    "id": "gpt-4.1",
    "name": "Scripted",
    "model_picker_enabled": True,
    "policy": {"state": "enabled"},
    "supported_endpoints": ["/chat/completions"],
    "capabilities": {
        "family": "gpt-4.1",
        "type": "chat",
        "limits": {"max_context_window_tokens": 128000, "max_prompt_tokens": 128000, "max_output_tokens": 4096},
        "supports": {"streaming": True, "tool_calls": True},
    },
}
STREAMS = {"/messages": anthropic, "/responses": responses, "/completions": chat, ":streamGenerateContent": gemini}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def receive(self):
        if self.headers["transfer-encoding"] != "chunked":
            return self.rfile.read(int(self.headers["content-length"] or 0))
        body = b""
        while len(chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)) > 2:
            body += chunk[:-2]
        return body

    def answer(self):
        body, path = self.receive().decode(errors="replace"), self.path.split("?")[0]
        seen = {"request": f"{self.command} {self.headers['host']}{path}", "headers": dict(self.headers), "body": body}
        sys.stdout.write(json.dumps(seen) + "\n")
        sys.stdout.flush()
        stream = next((stream for end, stream in STREAMS.items() if path.endswith(end)), None)
        status, kind, text = 200, "application/json", "{}"
        if self.headers["upgrade"]:
            status = 426
        elif stream:
            kind, text = "text/event-stream", ""
            for event in stream(json.loads(body)):
                text += f"event: {event['type']}\n" if "type" in event else ""
                text += f"data: {json.dumps(event)}\n\n"
        elif path.endswith(":generateContent"):
            text = json.dumps(gemini(json.loads(body))[0])
        elif path in ("/auto", "/models/session"):
            session = {"selected_model": MODEL["id"], "available_models": [MODEL["id"]], "session_token": "session"}
            text = json.dumps({**session, "expires_at": 2**31 - 1})
        elif path == "/models":
            text = json.dumps({"data": [MODEL]})
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode() if self.command != "HEAD" else b"")

    do_GET = do_HEAD = do_POST = answer

    def log_message(self, *_):
        pass


def context(certificate):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate)
    return tls


address, certificates = sys.argv[1:]
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.sni_callback = lambda socket, name, _: setattr(socket, "context", context(f"{certificates}/{name}.pem"))
server = ThreadingHTTPServer((address, 443), Handler)
server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
print('"ready"', flush=True)
server.serve_forever()
