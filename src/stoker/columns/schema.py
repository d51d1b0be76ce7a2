"""A dataset's column names and their kinds."""

from collections.abc import ItemsView, Iterator, Mapping, ValuesView

from stoker.columns.kinds import Kind, Plain
from stoker.core.arguments import no_column
from stoker.core.errors import DataError


class Schema(Mapping[str, Kind]):
    """Column names and their kinds.

    It is `open` after the user's own code, which may add columns that only running it reveals.
    """

    def __init__(self, kinds: Mapping[str, Kind], *after: "Schema", open: bool | None = None) -> None:
        """`after` are the schemas that the kinds come from. It is open if one of them is, unless `open` is given."""
        self._kinds = dict(kinds)
        self.open: bool = any(schema.open for schema in after) if open is None else open
        #: The user's code may have changed shapes and types. Choosing columns closes a schema, but this stays.
        self.stale: bool = self.open or any(schema.stale for schema in after)
        #: Why each column that a step has removed is gone. The name keeps it out of the public surface.
        self.__removed__: dict[str, str] = {name: why for schema in after for name, why in schema.__removed__.items()}

    def __contains__(self, name: object) -> bool:
        return name in self._kinds

    def __getitem__(self, name: str) -> Kind:
        return self._kinds[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._kinds)

    def __len__(self) -> int:
        return len(self._kinds)

    def __repr__(self) -> str:
        return repr(self._kinds)

    def items(self) -> ItemsView[str, Kind]:
        """Each name with its kind."""
        # Mapping's own would look each one up, and a table may have thousands.
        return self._kinds.items()

    def values(self) -> ValuesView[Kind]:
        """The kinds."""
        return self._kinds.values()

    def kind(self, name: str) -> Kind:
        """The kind of a column. It raises an error if there is no such column and the schema is not open.

        Args:
            name: The column.
        """
        if name not in self._kinds and not self.open:
            if name in self.__removed__:
                raise DataError(f"there is no column {name!r}: {self.__removed__[name]}")
            raise no_column(name, self)
        return self._kinds[name] if name in self._kinds else Plain()

    def named(self, *kinds: type[Kind]) -> tuple[str, ...]:
        """The names of the columns of some kinds.

        Args:
            kinds: Classes, such as `stoker.Image`. Their subclasses count.
        """
        return tuple(name for name, kind in self.items() if isinstance(kind, kinds))
