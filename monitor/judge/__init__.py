"""Grades answers with a language model, and audits that model against people."""
