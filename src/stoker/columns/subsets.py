"""Taking some of a column's rows, and putting rows back together."""

from stoker.columns.deferred import interleaved as interleaved
from stoker.columns.deferred import taken as taken
