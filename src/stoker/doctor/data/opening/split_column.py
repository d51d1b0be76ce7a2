"""Dividing a dataset by a column such as `split`, its own or its label table's."""

from operator import methodcaller

import numpy as np

from stoker.core.values import Array
from stoker.doctor.data.labels import column_of
from stoker.doctor.data.part import Part
from stoker.storage.files.split_names import SPLIT_COLUMN, Role, role_of


def variable_for(name: str, role: Role, earlier: list[Part]) -> str:
    first = "data" if role != "held out" else "test" if "test" in name.lower() else "val"
    taken = {part.variable for part in earlier}
    return next(each for each in (first, *(f"{first}{n}" for n in range(2, len(taken) + 3))) if each not in taken)


def divided(whole: Part) -> tuple[list[Part], list[str]] | None:
    """The parts, and the code that makes them. Files without a row stay with training, and so are still read."""
    table = whole.labelling.table.cheap if whole.labelling else {}
    for column in filter(SPLIT_COLUMN.fullmatch, {**whole.cheap, **table}):
        labels = column_of(whole, column)
        roles = {name: role_of(str(name)) for name in labels.present}
        if labels.codes is None or set(roles.values()) != {"training", "held out"}:
            continue
        code, parts = [f"whole = {whole.variable}"], list[Part]()
        if whole.labelling and column in table:
            code.append(f"rows = {whole.labelling.rows('whole')}")
        for name in sorted(roles, key=lambda name: roles[name] != "training"):
            own = [name] if parts else [other for other in roles if other != name]
            chosen: Array = np.isin(labels.codes, [labels.names.index(each) for each in own])
            if whole.labelling and column in table:
                named = f"[{'x[0]' if whole.labelling.gathers else 'x'} in {own!r} for x in rows.column({column!r})]"
                test = f"np.isin(whole.column('path'), rows.column('path')[{named}])"
            else:
                test = f"np.array([x in {own!r} for x in whole.column({column!r})])"
            role = roles[name] or "alone"
            variable = variable_for(name, role, parts)
            code.append(f"{variable} = whole.subset({'~' * (not parts)}{test})")
            choose, settled = methodcaller("subset", chosen if parts else ~chosen), (column, *whole.settled)
            parts.append(Part(choose(whole.data), variable, name, role, whole.path, settled, False, whole.call, choose))
        return parts, code
    return None
