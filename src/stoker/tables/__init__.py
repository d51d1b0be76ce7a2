"""Parsing tables. Its modules import Arrow, so the rest of stoker imports them only when a table is read."""
