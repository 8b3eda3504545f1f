"""The codec for OpenAI Responses."""

from canaryone.wire.failures import openai_error as encode_error
from canaryone.wire.responses.read_reply import ResponsesDecoder as reply_decoder
from canaryone.wire.responses.read_request import decode_request
from canaryone.wire.responses.write_reply import ResponsesEncoder as stream_encoder
from canaryone.wire.responses.write_reply import encode_reply
from canaryone.wire.responses.write_request import encode_request
