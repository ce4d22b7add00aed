"""Self-play on SQLite queries: the kinds `sql_rows` and `sql_query`."""

from azr.domains.sql.kinds import QueryInduction, RowPrediction

__all__ = ["QueryInduction", "RowPrediction"]
