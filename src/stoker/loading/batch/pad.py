"""Padding sequences to one length."""

from stoker.columns.pad import Pad as Pad
