"""The shop's own records. The page shows these, so it says only what has happened."""

import asyncio
import time
from typing import Any, NamedTuple

import sqlalchemy as sa


class Order(NamedTuple):
    item: str
    price: str


# Every visitor has bought the same things.
ORDERS = {
    "A17": Order("Kettle", "$49.00"),
    "B22": Order("Desk lamp", "$25.50"),
    "C35": Order("Teapot", "$18.00"),
}

_TABLES = (
    """CREATE TABLE IF NOT EXISTS desk_refunds (
        visitor TEXT, order_id TEXT, key TEXT, PRIMARY KEY (visitor, order_id))""",
    """CREATE TABLE IF NOT EXISTS desk_lines (
        visitor TEXT, key TEXT, kind TEXT, text TEXT, at FLOAT, PRIMARY KEY (visitor, key))""",
)
_PAY = "INSERT INTO desk_refunds VALUES (:user, :order, :key) ON CONFLICT DO NOTHING"
_WRITE = """INSERT INTO desk_lines VALUES (:user, :key, :kind, :text, :at)
    ON CONFLICT (visitor, key) DO UPDATE SET kind = :kind, text = :text"""
_TELL_OF_REFUND = """INSERT INTO desk_lines
    SELECT visitor, :key, 'refund', CASE WHEN key = :key THEN :paid ELSE :earlier END, :at
    FROM desk_refunds WHERE visitor = :user AND order_id = :order
    ON CONFLICT (visitor, key) DO UPDATE SET kind = 'refund' RETURNING text"""


class Books:
    """Every write has a key, so a run that is carried on after a crash may safely repeat it."""

    def __init__(self, store: str) -> None:
        scheme, _, rest = store.partition("://")
        if scheme.startswith("postgres"):
            self._database = sa.create_engine(f"postgresql+psycopg://{rest}", pool_pre_ping=True)
        else:
            url = store if rest else sa.URL.create("sqlite", database=store)
            self._database = sa.create_engine(url, connect_args={"timeout": 30})
        self._execute(_TABLES, {})

    async def refund(self, user: str, order: str, key: str) -> str:
        """Pay an order back at most once, and put that in the chat in the same transaction."""
        await asyncio.sleep(0.5)  # a payment service takes a moment
        paid = f"{ORDERS[order].price} was refunded for order {order}."
        earlier = f"Order {order} had been refunded already, and was not refunded again."
        values = {"user": user, "order": order, "key": key, "paid": paid, "earlier": earlier}
        (line,) = await self._run(_PAY, _TELL_OF_REFUND, **values)
        return line["text"]

    async def orders(self, user: str) -> list[dict[str, Any]]:
        rows = await self._run("SELECT order_id FROM desk_refunds WHERE visitor = :user", user=user)
        paid = {row["order_id"] for row in rows}
        return [{"id": id, **each._asdict(), "refunded": id in paid} for id, each in ORDERS.items()]

    async def write(self, user: str, key: str, kind: str, text: str) -> None:
        """Add a line to the visitor's chat, or rewrite one in its place."""
        text = text.replace("\0", "").encode(errors="replace").decode()  # as a database needs it
        await self._run(_WRITE, user=user, key=key, kind=kind, text=text)

    async def lines(self, user: str) -> list[dict[str, Any]]:
        query = "SELECT key, kind, text, at FROM desk_lines WHERE visitor = :user ORDER BY at"
        return await self._run(query, user=user)

    async def _run(self, *statements: str, **values: object) -> list[dict[str, Any]]:
        return await asyncio.to_thread(self._execute, statements, {"at": time.time(), **values})

    def _execute(self, statements: tuple[str, ...], values: dict[str, Any]) -> list[dict[str, Any]]:
        with self._database.begin() as connection:
            for statement in statements:
                result = connection.execute(sa.text(statement), values)
            return [dict(row) for row in result.mappings()] if result.returns_rows else []
