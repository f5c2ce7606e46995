"""Each module here times one area beside its fastest peer, in `run(quick) -> Iterator[Comparison]`."""
