"""A stand-in for an OpenAI-compatible endpoint, on loopback."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import tiny


def completion(content, finish_reason="stop"):
    message = {"role": "assistant", "content": content}
    return 200, {"choices": [{"message": message, "finish_reason": finish_reason}], "usage": {"total_tokens": 10}}


def question_in(body):
    return json.loads(body["messages"][-1]["content"])


def right_answer(body):
    """The label whose phrase stands between the head and the tail, as in `tiny.make_rows`."""
    asked = question_in(body)

    def label(head, tail):
        stated = (k for k, ways in tiny.PHRASES.items() for way in ways if f"{head} {way} {tail}" in asked["sentence"])
        return next(stated, "NA")

    return completion(json.dumps({number: label(**pair) for number, pair in asked["pairs"].items()}))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            server.bodies.append(body)
            server.keys.add(self.headers["Authorization"])
            server.waiting += 1
            server.most_waiting = max(server.most_waiting, server.waiting)
        time.sleep(server.delay)
        status, reply = server.reply(body)
        with server.lock:
            server.waiting -= 1
        data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        with suppress(OSError):  # The client has timed out.
            self.send_response(status)
            headers = {"Content-Type": "application/json", "Content-Length": len(data), "retry-after-ms": 1}
            for name, value in (headers | server.headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    """Set the server's `reply`: a function from a request's body to a status and a reply."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        vars(server).update(reply=right_answer, bodies=[], keys=set(), headers={}, delay=0, waiting=0, most_waiting=0)
        server.lock, server.url = threading.Lock(), f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
