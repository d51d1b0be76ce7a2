"""Finding the column that says what each object is."""

import re

from stoker.columns.objects.groups import Group
from stoker.columns.objects.kinds import PerObject

_LABELS = re.compile(r"(.*[-_ /.])?(labels?|class(es)?|cls|categor(y|ies)|names?|types?)([-_ ]?(ids?|names?))?", re.I)


def label_column(group: Group) -> str | None:
    """The column with the objects' classes: one that is named so, or else one that has class names."""
    own = {name: kind for name, kind in group.kinds.items() if isinstance(kind, PerObject)}
    named = [name for name in own if _LABELS.fullmatch(name)]
    return min(named or [name for name in own if own[name].classes], key=lambda n: not own[n].classes, default=None)
