"""Re-keys orders by user and date, so that a user's history is one short scan."""

from runner_sdk import Cell, Description, Input, Map, Output, Reject, Row, Table, export


@export
class OrderHistory(Map):
    description = Description(
        "order-history",
        Input.rows(default_table="ns1:orders"),
        Table(["order"], default_table="orders:history_orders88", unique_keys=True),
        about="Re-keys orders by reversed user id, date and order id",
    )

    def map_row(self, order: Row, out: Output) -> None:
        cells: dict[bytes, Cell] = {}
        for cell in order.newest_cells():
            # All families become one, where two columns with one qualifier would overwrite each other.
            if cells.setdefault(cell.qualifier, cell) is not cell:
                raise Reject(f"the qualifier {cell.qualifier.decode(errors='backslashreplace')} is in two families")
        user, date = required(cells, "user_id"), required(cells, "date")

        row = out.row(b"_".join([user.text[::-1].encode(), date.value, order.key]))
        row.put("order", "order_id", order.key, timestamp=max(cell.timestamp for cell in cells.values()))
        for qualifier, cell in cells.items():
            if qualifier != b"order_id":
                row.put("order", qualifier, cell.value, timestamp=cell.timestamp)


def required(cells: dict[bytes, Cell], qualifier: str) -> Cell:
    cell = cells.get(qualifier.encode())
    if cell is None or not cell.value:
        raise Reject(f"{qualifier} is missing or empty")
    return cell
