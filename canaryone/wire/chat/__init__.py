"""The codec for OpenAI Chat Completions."""

from canaryone.wire.chat.read_reply import ChatDecoder as reply_decoder
from canaryone.wire.chat.read_request import decode_request
from canaryone.wire.chat.write_reply import ChatEncoder as stream_encoder
from canaryone.wire.chat.write_reply import encode_reply
from canaryone.wire.chat.write_request import encode_request
from canaryone.wire.failures import openai_error as encode_error
