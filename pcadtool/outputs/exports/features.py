"""A row of features for each lesion and candidate."""

from __future__ import annotations

from pcadtool.outputs.tables import csv_bytes
from pcadtool.results.result import MriResult, computed

_COLUMNS = ("case", "lesion", "kind", "status", "category", "probability", "volume_ml", "zone", "side")


def features_csv(result: MriResult) -> bytes:
    features = computed(result.features)
    kinds = {x.number: "lesion" for x in result.lesions} | {x.number: "candidate" for x in result.findings.candidates}
    rows = [
        vars(lesion)
        | {"case": result.identity.case, "lesion": lesion.number, "kind": kinds.get(lesion.number, "dropped")}
        | {"probability": round(lesion.probability, 5)}
        | {name: float(f"{own[lesion.number]:.5g}") for name, own in features.items() if lesion.number in own}
        for lesion in result.all_lesions
    ]
    return csv_bytes([*_COLUMNS, *features], rows)
