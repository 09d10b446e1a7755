"""Shorthand for the migrations, which must not depend on today's tables."""

from typing import Any

from sqlalchemy import Column


def key(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind, primary_key=True, autoincrement=False) for name in names]


def required(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names]
