"""Serve a model over HTTP. Needs `pip install fastapi uvicorn`.

    python examples/serve.py model --port 8000
    curl localhost:8000/extract --json '{"text": "Ada Lovelace was born in London."}'

It has no authentication, so it listens on this machine alone unless you give --host.
"""

import argparse
import threading
from collections.abc import Callable
from typing import Annotated, Any

import uvicorn
from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from hf_sslre import Predictor, SSLREError, extract_triples

MAX_BYTES = 100_000


class Query(BaseModel, extra="forbid"):
    text: str
    # Without names, the model finds the entities if it has learned them.
    names: Annotated[list[str], Field(min_length=1, max_length=100)] | None = None
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None


def create_app(predictor: Predictor) -> FastAPI:
    app, one_at_a_time = FastAPI(title="Relation extraction"), threading.Lock()

    @app.middleware("http")
    async def limit_size(request: Request, respond: Callable) -> Any:
        if "transfer-encoding" in request.headers:
            return JSONResponse({"detail": "send the body with a Content-Length"}, 411)
        if int(request.headers.get("content-length", 0)) > MAX_BYTES:
            return JSONResponse({"detail": f"the limit is {MAX_BYTES} bytes"}, 413)
        return await respond(request)

    @app.get("/health")
    async def health() -> dict[str, Any]:
        return {"status": "ok", "labels": predictor.config.labels}

    @app.post("/extract")
    def extract(query: Query) -> dict[str, Any]:
        if query.names is None and not predictor.config.span_head:
            raise HTTPException(422, "this model has not learned its entities: give names")
        try:
            with one_at_a_time:
                return {"triples": list(extract_triples(predictor, [query.text], **query.model_dump(exclude={"text"})))}
        except SSLREError as error:
            raise HTTPException(422, str(error)) from None

    return app


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", help="a folder from train or export, or a name on the Hub")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000)
    args = parser.parse_args()
    uvicorn.run(create_app(Predictor(args.model)), host=args.host, port=args.port)


if __name__ == "__main__":
    main()
