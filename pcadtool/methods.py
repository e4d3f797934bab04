"""The methods that users can name. It imports nothing heavy, so that the command line can list them."""

from typing import Literal, NamedTuple

Kind = Literal["MRI", "slides", "anatomy"]


class Method(NamedTuple):
    kind: Kind
    summary: str
    bundled: bool = True


METHODS = {
    "default": Method("MRI", "gland-relative ADC and high b; for a cohort of slides, slide-default"),
    "unet": Method("MRI", "a 3D network on T2w, ADC and high b, for large cohorts", bundled=False),
    "autocontext": Method("MRI", "Zhu's auto-encoders and cascade of forests"),
    "blob": Method("MRI", "Vos's blob candidates and discriminants"),
    "pca-vip": Method("MRI", "Ginsburg's ranked texture features"),
    "slide-default": Method("slides", "a convolutional network on slides"),
    "entropy": Method("slides", "Ali's glands and sample entropy, on slides"),
    "anatomy": Method("anatomy", "the gland and its zones, from T2w"),
}
# What `import-model` writes. These are not trained here.
IMPORTED_DETECTOR, IMPORTED_ANATOMY = "nnunet", "nnunet-anatomy"
IMPORTED: dict[str, Kind] = {IMPORTED_DETECTOR: "MRI", IMPORTED_ANATOMY: "anatomy"}
ORIENTATION = r"^(?=.*[LR])(?=.*[AP])(?=.*[SI])[LRAPSI]{3}$"  # of the images that such a model was trained on
OUTSIDE_THRESHOLD = 0.5  # of such models, and of maps from outside
KINDS = {name: method.kind for name, method in METHODS.items()} | IMPORTED
BUNDLED_DETECTORS = tuple(name for name, method in METHODS.items() if method.bundled and method.kind != "anatomy")
