"""The codec for Bedrock Converse, which is spoken to providers only."""

from canaryone.wire.converse.read_reply import ConverseDecoder as reply_decoder
from canaryone.wire.converse.write_request import encode_request
