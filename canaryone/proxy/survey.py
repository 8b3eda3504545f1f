"""What a request's blocks say about its worst case, without a pass over its text."""

from typing import NamedTuple

from canaryone.wire.model import Json
from canaryone.wire.values import dig

_MEDIA = frozenset(("image_url", "video_url", "audio_url", "file_url", "file", "file_data", "source"))


class RequestTraits(NamedTuple):
    size_misleads: bool
    """Bytes say little about a picture, or about a history that was sent only by its id."""
    cached_for_an_hour: bool


def request_traits(body: Json) -> RequestTraits:
    """Takes a body of any client protocol, well formed or not."""
    media, hourly = "previous_response_id" in body, False
    values = [body, *map(body.get, ("system", "tools", "messages", "input"))]
    for value in values:
        if type(value) is dict:
            media = media or not _MEDIA.isdisjoint(value)
            if "cache_control" in value:
                hourly = hourly or dig(value, "cache_control", "ttl") == "1h"
            if (inner := value.get("content") or value.get("output")) and type(inner) is not str:
                values.append(inner)
        elif type(value) is list:
            values += value
    return RequestTraits(media, hourly)
