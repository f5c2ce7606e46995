"""Stores an imported feature table, as one immutable row of values for each sample."""

import hashlib
from dataclasses import replace
from itertools import count

import numpy as np

from apps.core import bulk
from apps.imports.destination import Destination, plural
from apps.imports.feature_tables import read_values
from apps.imports.models import FeatureRow, FeatureSet
from apps.imports.options import FeatureOptions
from cytocore.arrays import FloatArray
from cytocore.errors import InputError
from cytocore.tables.features import Features
from cytocore.tables.values import are_fractions_beside


def store_features(destination: Destination, features: Features, file_stem: str) -> str:
    listed = features.sheet.rows
    samples = destination.register(features.sheet, listed)
    features = replace(features, values=features.values[[row.sample_id in samples for row in listed]])
    sample_ids = [samples[row.sample_id] for row in features.sheet.rows]
    # In the order of the names, so that the same values have the same hash however the columns are ordered.
    by_name = np.ascontiguousarray(features.values[:, np.argsort(features.names)] + 0.0, "<f8")
    hashes = [_identity(values, sample) for values, sample in zip(by_name, sample_ids, strict=True)]
    table = _find_table(destination, features.names, dict(zip(sample_ids, hashes, strict=True)), file_stem)

    stored = dict(table.rows.filter(current=True, sample__in=sample_ids).values_list("sample", "sha256"))
    changed = [row for row, sample in enumerate(sample_ids) if stored.get(sample, hashes[row]) != hashes[row]]
    sheet_rows = features.sheet.rows
    destination.settle(
        [
            f'{sheet_rows[row].place}: the features of {sheet_rows[row].sample_id} differ from those in "{table}".'
            for row in changed
        ]
    )
    writing = [row for row, sample in enumerate(sample_ids) if sample not in stored]
    destination.counts["New rows of features"] = len(writing)
    replacing = changed if destination.conflicts == "replace" else []
    table.rows.filter(sample__in=[sample_ids[row] for row in replacing]).update(current=False)
    writing += replacing
    _refuse_fractions(table, features, writing)
    if not set(features.percentages) <= set(table.percentages):
        table.percentages = sorted({*table.percentages, *features.percentages})
        table.save(update_fields=["percentages"])
    positions = {name: position for position, name in enumerate(features.names)}
    values = np.ascontiguousarray(features.values[writing][:, [positions[name] for name in table.features]], "<f8")
    bulk.insert(
        FeatureRow,
        project_id=table.project_id,
        table_id=table.pk,
        sample_id=[sample_ids[row] for row in writing],
        values=[row.tobytes() for row in values],
        sha256=[hashes[row] for row in writing],
        gaps=[np.flatnonzero(np.isnan(row)).tolist() for row in values],
    )
    lowest, highest = np.fmin.reduce(features.values), np.fmax.reduce(features.values)
    ranges = zip(features.names, np.isnan(features.values).sum(axis=0).tolist(), lowest, highest, strict=True)
    destination.table("features", f'Features of "{table}"', ["Feature", "Missing", "Lowest", "Highest"], ranges)
    return plural(len(features.names), "feature")


def _identity(values: FloatArray, sample_id: int) -> str:
    """Equal rows are one measurement under two ids, unless they hold so little that two people could share them."""
    is_telling = np.count_nonzero(values % 1 > 0) >= 4
    return hashlib.sha256(values.tobytes() + (b"" if is_telling else str(sample_id).encode())).hexdigest()


def _refuse_fractions(table: FeatureSet, features: Features, writing: list[int]) -> None:
    """Where one import has percent signs and another has none, the other must not hold fractions."""
    differing = set(table.percentages) ^ set(features.percentages)
    staying = list(table.rows.filter(current=True).values_list("pk", flat=True)[:1000])
    if not (differing and staying):
        return
    stored = read_values(table.project_id, staying, table.width)
    for names, is_signed_here in (
        (differing & set(features.percentages), True),
        (differing & set(table.percentages), False),
    ):
        here = features.values[writing][:, [name in names for name in features.names]].ravel()
        there = stored[:, [name in names for name in table.features]].ravel()
        if are_fractions_beside(there, here) if is_signed_here else are_fractions_beside(here, there):
            raise InputError(
                f'"{min(names)}" has percent signs in one import to {table}, and in the other no '
                "value above 1, so 0.45 could be 0.45% or 45%. Write the new values as the stored ones were written."
            )


def _find_table(destination: Destination, names: list[str], hashes: dict[int, str], file_stem: str) -> FeatureSet:
    """The table that was named; else the cohort's own, if this is more of it; else one named after the file."""
    tables = FeatureSet.objects.filter(project=destination.project)
    asked = destination.draft.options_as(FeatureOptions).dataset
    if not asked:
        own = FeatureRow.objects.filter(sample__cohorts=destination.cohort, current=True)
        for table in tables.filter(width=len(names), pk__in=own.values("table")):
            stored = own.filter(table=table, sample__in=hashes).values_list("sample", "sha256")
            agree = [hashes[sample] == sha256 for sample, sha256 in stored]
            # All different means another way to measure the same samples, and some different means corrections.
            if set(table.features) == set(names) and (any(agree) or not agree):
                return table
    name, numbers = asked or file_stem[:190], count(2)
    while found := tables.filter(name__iexact=name).first():
        if set(found.features) == set(names):
            return found
        if asked:
            odd = sorted(set(found.features) ^ set(names))
            raise InputError(f'The table "{found}" has other features: only one has "{odd[0]}". Choose another name.')
        name = f"{file_stem[:190]} ({next(numbers)})"
    return tables.create(project=destination.project, name=name, features=names, width=len(names))
