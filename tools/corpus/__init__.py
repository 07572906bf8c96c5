"""Generates testdata/corpus. Its README describes the cases and their files."""
