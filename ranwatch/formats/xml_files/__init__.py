"""The XML formats, each read as a stream and checked by lxml.

Counters come from `performance` (TS 32.435, TS 28.532), `mdc` (TS 32.401) and `omes` (Nokia). Measurement
reports come from `mro` and `trace_records` (TS 32.423).

Performance files are the bulk of a feed, so they are read without a tree: through `blocks` and then `tags`.
The others are read element by element, through `parsing`.
"""
