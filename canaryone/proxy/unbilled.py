"""Requests that cost nothing and are no turn: model listings and token counts."""

from urllib.parse import unquote

import orjson

from canaryone.providers.listing import read_models
from canaryone.providers.table import MESSAGES, RESPONSES
from canaryone.proxy.client import Client
from canaryone.proxy.model_call import feature_headers
from canaryone.proxy.upstream import Outbound, Upstream
from canaryone.wire.codec import client_codec_for
from canaryone.wire.estimate import estimate_input
from canaryone.wire.model import Json, ProtocolName, WireError

COUNTERS: dict[str, ProtocolName] = {"/messages/count_tokens": MESSAGES, "/responses/input_tokens": RESPONSES}


async def list_models(upstream: Upstream, path: str) -> Json:
    """In a shape that both OpenAI's and Anthropic's clients read."""
    if name := path.removeprefix("/models").strip("/"):
        return _model(unquote(name))
    target = upstream.target
    if target.lane.model:
        names = [target.lane.model]
    else:
        listing = await upstream.json(Outbound(target.catalog_url(), target.headers(), method="GET"))
        names = [offer.model for offer in read_models(target.provider, listing)]
    first, last = (names[0], names[-1]) if names else (None, None)
    return {
        "object": "list",
        "data": [*map(_model, names)],
        "has_more": False,
        "first_id": first,
        "last_id": last,
    }


def _model(name: str) -> Json:
    openai = {"id": name, "object": "model", "created": 0, "owned_by": "canaryone"}
    return openai | {"type": "model", "display_name": name, "created_at": "1970-01-01T00:00:00Z"}


async def count_tokens(upstream: Upstream, client: Client, path: str, data: bytes) -> Json:
    """The provider's count where it has one, else an estimate on the high side. Raises WireError."""
    protocol, target = COUNTERS[path], upstream.target
    try:
        body = {**orjson.loads(data)}
    except (ValueError, TypeError):
        raise WireError("The request must be a JSON object.") from None
    body["model"] = model = target.lane.model or str(body.get("model"))
    if protocol in target.protocols(model) and not target.lane.simulated:
        url = target.endpoint(protocol, path[path.rindex("/") :])
        headers = target.headers(protocol) | feature_headers(client) | {"content-type": "application/json"}
        match await upstream.json(Outbound(url, headers, orjson.dumps(body))):
            case {"input_tokens": int()} as counted:
                return dict(counted)
    return {"input_tokens": estimate_input(client_codec_for(protocol).decode_request(body))}
