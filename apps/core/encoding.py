"""JSON, for every stored document and every answer."""

import msgspec

# `tolist` covers NumPy's arrays and scalars without importing it.
_encoder = msgspec.json.Encoder(enc_hook=lambda value: str(value) if isinstance(value, str) else value.tolist())
encode = _encoder.encode
