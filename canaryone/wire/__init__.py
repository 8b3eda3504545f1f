"""One message model, and a codec per protocol. No I/O."""
