"""Tiny operations."""

from __future__ import annotations

from tiny_ops._C import answer

__all__ = ["answer"]
