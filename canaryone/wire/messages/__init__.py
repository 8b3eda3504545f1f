"""The codec for Anthropic Messages."""

from canaryone.wire.messages.read_reply import MessagesDecoder as reply_decoder
from canaryone.wire.messages.read_request import decode_request
from canaryone.wire.messages.write_reply import MessagesEncoder as stream_encoder
from canaryone.wire.messages.write_reply import encode_error, encode_reply
from canaryone.wire.messages.write_request import encode_request
