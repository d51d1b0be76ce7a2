"""Findings, and the report as text, JSON and HTML."""
